//! The most that PyTorch holds beside the weights during vLLM's profiling run, in GiB.
//!
//! It is the sampler's peak, which follows vocabulary x `max-num-seqs`, or the forward pass's if that is higher.
//! Experts add buffers for each token that is routed to them, by default from every data-parallel rank.

use super::architecture::Experts;
use super::assess::LoadedModel;
use super::facts::{Batch, VLLM};
use super::server::{Dtype, Server};
use super::{GIB, product};

/// The sampler's peak follows the vocabulary; with few sequences, the forward pass's is higher.
/// The experts get the batches of `ranks` data-parallel ranks at once.
pub fn peak(subject: &LoadedModel, server: &Server, batch: Batch, ranks: u64, is_last_stage: bool) -> f64 {
    let (model, release, extra) = (&subject.architecture, server.release(), &VLLM.extra_activation);
    let element = server.element_bytes();
    let experts = model.experts.as_ref().map(|experts| of_experts(subject, experts, server, batch, ranks));
    let ExpertMemory { kept, passing } = experts.unwrap_or_default();
    let dense = product([batch.tokens, 3 * model.mlp_width / server.tp + 4 * model.hidden, element]) / GIB;
    let forward = dense + passing;
    if !is_last_stage {
        return forward + kept + extra.other_stage;
    }
    let logits = product([VLLM.sampler_bytes.at(release), batch.sequences, model.vocabulary]);
    let sampler =
        (logits + product([element, batch.tokens, model.hidden])) / GIB + VLLM.sampler_base.at(release);
    let when = |applies: bool, gib: f64| if applies { gib } else { 0.0 };
    sampler.max(forward)
        + kept.max(when(model.has_vision, extra.vision))
        + when(server.dtype == Dtype::Float32, extra.float32)
        + when(server.pp > 1, extra.last_stage)
}

#[derive(Default)]
struct ExpertMemory {
    /// Still held while the sampler runs.
    kept: f64,
    /// Freed after each layer.
    passing: f64,
}

/// The fused kernel has two buffers, each with a row for every token and expert that it is routed to.
fn of_experts(
    subject: &LoadedModel,
    experts: &Experts,
    server: &Server,
    batch: Batch,
    ranks: u64,
) -> ExpertMemory {
    let (release, element, tokens) = (server.release(), server.element_bytes(), batch.tokens * ranks);
    let gathered = if ranks > 1 { product([2, tokens, experts.input, element]) / GIB } else { 0.0 };
    if subject.is_mxfp4() {
        // Its kernels showed no buffers in the start-ups that were measured.
        return ExpertMemory { kept: 0.0, passing: gathered };
    }
    let at_once = VLLM.experts.most_tokens.at(release).map_or(tokens, |most| most.min(tokens));
    let rows = |size: u64, bytes: u64| product([at_once, experts.routed_to, size, bytes]) / GIB;
    let (input, width) = (experts.input, experts.width.div_ceil(server.expert_slices()));
    let first = rows(input.max(2 * width), element);
    let is_fp8 = subject.quantization.as_ref().is_some_and(|scheme| scheme.method.as_deref() == Some("fp8"));
    let quantised_inputs = if is_fp8 { product([at_once, input]) / GIB + rows(width, 1) } else { 0.0 };
    let passing = gathered + quantised_inputs;
    if release >= VLLM.experts.keeps_workspace_from {
        ExpertMemory { kept: first + rows(input.max(width), element), passing }
    } else {
        ExpertMemory { kept: 0.0, passing: passing + first + rows(width, element) }
    }
}
