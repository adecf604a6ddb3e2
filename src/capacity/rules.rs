//! What stops a server from starting, however much memory it has.

use super::assess::LoadedModel;
use super::budget::{Budget, used_at_start};
use super::context::Context;
use super::facts::{Gpu, VLLM};
use super::report::{Check, Memory, Verdict};
use super::server::{Dtype, Length, Server};
use super::weights;

const VOCABULARY_MULTIPLE: u64 = 64;

pub fn gpu_count(server: &Server) -> Option<Check> {
    let (asked, needed) = (server.gpus?, server.gpus_needed());
    let sum = format!("TP {} x PP {} x DP {} needs {needed} in each pod", server.tp, server.pp, server.dp);
    Some(match asked.checked_sub(needed) {
        None => Check::new("GPUs", Verdict::No, format!("{sum}, which asks for {asked}")),
        Some(0) => Check::new("GPUs", Verdict::Fits, sum),
        Some(idle) => {
            Check::new("GPUs", Verdict::Fits, format!("{sum}; {idle} of its {asked} would lie idle")).warn()
        }
    })
}

pub fn length(context: Context, server: &Server) -> Option<Check> {
    let (limit, Length::Tokens(asked)) = (context.limit?, server.max_model_len?) else { return None };
    let check = |verdict, detail| Check::new("context", verdict, detail);
    let over = format!("{asked} tokens are over the model's limit of {limit}");
    Some(if asked <= limit {
        check(Verdict::Fits, format!("{asked} of the model's {limit} tokens"))
    } else if server.allow_long_max_model_len {
        check(Verdict::Fits, format!("{over}; VLLM_ALLOW_LONG_MAX_MODEL_LEN lets it start")).warn()
    } else {
        check(Verdict::No, over)
    })
}

/// Why the model cannot be divided in this way.
pub fn parallelism_fault(subject: &LoadedModel, server: &Server) -> Option<String> {
    let (model, tp) = (&subject.architecture, server.tp);
    if server.pp > model.layers.len() as u64 {
        return Some(format!("PP {} is more than the {} layers", server.pp, model.layers.len()));
    }
    if server.enable_expert_parallel && model.experts.is_none() {
        return Some("expert parallelism needs a model with experts".into());
    }
    let block = subject.quantization.as_ref().and_then(|scheme| scheme.block);
    let in_blocks =
        |block: Option<u64>| block.map(|size| format!(" into FP8 blocks of {size}")).unwrap_or_default();
    let uneven = |size: u64, slices: u64, block: Option<u64>| {
        slices > 1 && !size.is_multiple_of(slices.saturating_mul(block.unwrap_or(1)))
    };
    let mut kv_counts = [model.global.count, model.local.count].into_iter();
    let vocabulary = model.vocabulary.next_multiple_of(VOCABULARY_MULTIPLE);
    let what = if !model.heads.is_multiple_of(tp) {
        format!("the {} attention heads", model.heads)
    } else if let Some(count) =
        kv_counts.find(|count| !count.is_multiple_of(tp) && !tp.is_multiple_of(*count))
    {
        format!("the {count} KV heads, and is no multiple of them")
    } else if !vocabulary.is_multiple_of(tp) {
        format!("the vocabulary of {vocabulary}")
    } else if uneven(model.mlp_width, tp, block) {
        format!("the MLP's width of {}{}", model.mlp_width, in_blocks(block))
    } else {
        let block = block.filter(|_| server.release() < VLLM.recuts_expert_blocks_from);
        let width = model.experts.as_ref().map(|experts| experts.width);
        let width = width.filter(|width| uneven(*width, server.expert_slices(), block))?;
        format!("the experts' width of {width}{}; expert parallelism would keep them whole", in_blocks(block))
    };
    Some(format!("TP {tp} does not divide {what}"))
}

pub fn parallelism(subject: &LoadedModel, server: &Server) -> Option<Check> {
    let fault = parallelism_fault(subject, server).map(|fault| Check::new("parallelism", Verdict::No, fault));
    let fine = format!("TP {} divides the heads, the vocabulary and the MLP", server.tp);
    fault.or((server.tp > 1).then(|| Check::new("parallelism", Verdict::Fits, fine)))
}

pub fn dtype(subject: &LoadedModel, server: &Server, gpu: Option<&Gpu>) -> Option<Check> {
    let old_gpu = gpu.filter(|gpu| gpu.no_bfloat16);
    let fault = match (server.dtype, old_gpu) {
        (Dtype::Bfloat16, Some(gpu)) => format!("{} has no bfloat16", gpu.name),
        (Dtype::Float16, _) if subject.no_float16 => "vLLM refuses float16 for this family".into(),
        (Dtype::Auto, Some(gpu)) if subject.no_float16 => {
            let detail = format!(
                "{} has no bfloat16, and vLLM refuses float16 for this family; try float32",
                gpu.name
            );
            return Some(Check::new("dtype", Verdict::Unknown, detail));
        }
        _ => return None,
    };
    Some(Check::new("dtype", Verdict::No, fault))
}

pub fn quantization(subject: &LoadedModel, server: &Server) -> Option<Check> {
    let asked = server.quantization()?;
    // Kernels have names such as gptq_marlin and moe_wna16.
    let reads = |stored: &str| asked.contains(stored) || asked == "moe_wna16";
    let (verdict, detail) = match subject.quantization.as_ref().map(|stored| &stored.method) {
        Some(Some(stored)) if !reads(stored) => {
            (Verdict::No, format!("`{asked}` is asked for, and the checkpoint is `{stored}`"))
        }
        None if weights::bytes_when_loaded(server).is_none() => {
            (Verdict::Unknown, format!("`{asked}` is asked for, and config.json names no quantisation"))
        }
        _ => return None,
    };
    Some(Check::new("quantization", verdict, detail))
}

pub fn utilization(subject: &LoadedModel, server: &Server, gpu: &Gpu, last_stage: &Memory) -> Option<Check> {
    let (asked, used) = (server.utilization(), used_at_start(server, gpu));
    let (most, outside) = (1.0 - used / gpu.gib, gpu.gib * (1.0 - asked));
    let has_graphs_outside = !server.enforce_eager && last_stage.cuda_graph_gib == 0.0;
    let warm_up = used + last_stage.activation_gib + if has_graphs_outside { VLLM.mxfp4_graphs } else { 0.0 };
    let (verdict, detail) = if server.sizes_after_warm_up() {
        return None;
    } else if asked > most && (gpu.is_measured() || asked >= 1.0) {
        // On any GPU, CUDA's own context takes something.
        (Verdict::No, format!("{asked} is more than the {most:.3} that is free when vLLM starts"))
    } else if asked > most {
        (
            Verdict::Tight,
            format!("{asked} may be more than is free when vLLM starts: {most:.3}, going by other GPUs"),
        )
    } else if subject.is_mxfp4() && asked > VLLM.mxfp4_safe_utilization && outside < warm_up {
        let detail = format!(
            "{asked} leaves {outside:.1} GiB outside the budget, and warm-up with MXFP4 weights may take {warm_up:.1}"
        );
        (Verdict::Tight, detail)
    } else {
        return None;
    };
    Some(Check::new("utilization", verdict, detail))
}

pub fn sequences(subject: &LoadedModel, server: &Server, gpu: &Gpu, budget: &Budget) -> Option<Check> {
    let applies = subject.architecture.has_states()
        && !server.enforce_eager
        && server.release() >= VLLM.needs_a_block_per_sequence_from;
    let sequences = server.batch(gpu).sequences;
    let detail = format!(
        "CUDA graphs need a block for each of the {sequences} sequences of --max-num-seqs, and the pool has {}",
        budget.blocks()
    );
    let verdict = match budget.verdict_on_blocks(sequences, server) {
        // Only full graphs do, and the server may have turned those off.
        Verdict::No if server.compilation_config.is_some() => Verdict::Tight,
        verdict => verdict,
    };
    applies.then(|| Check::new("sequences", verdict, detail))
}
