//! What a KV pool holds. Layers of each kind form groups of one size, which draw on one pool of blocks.

use std::collections::BTreeMap;

use super::assess::Subject;
use super::config::{Gap, Reading};
use super::facts::{Batch, VLLM};
use super::layers::{Attention, Layer};
use super::product;
use super::server::Server;

/// What sparse latent attention keeps for each token of a layer: an index entry, and its own FP8 format.
const SPARSE_INDEX_BYTES: f64 = 132.0;
const SPARSE_FP8_BYTES: f64 = 656.0;
const BLOCK_STEP: f64 = 16.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Attention(Attention),
    State,
}

/// Of one GPU.
pub struct Cache {
    pub bytes_per_token: f64,
    block_tokens: f64,
    block_bytes: f64,
    groups: BTreeMap<Kind, u64>,
    tokens_in_flight: u64,
    blocks_per_state: f64,
}

impl Cache {
    pub fn new(subject: &Subject, server: &Server, layers: &[Layer], batch: Batch) -> Reading<Self> {
        let counts = count_kinds(server, layers);
        let fewest = counts.values().copied().min().unwrap_or(1);
        let most = counts.values().copied().max().unwrap_or(1);
        let group_size = if 2 * most < 3 * fewest { most } else { fewest };

        let token_bytes = token_bytes(subject, server)?;
        let mut block_tokens = server.block_size.unwrap_or(VLLM.block_size.at(server.release())) as f64;
        if let Some(state) = &subject.architecture.state {
            // A block grows until it can hold one state.
            let element = server.element_bytes() as f64;
            let convolution = (state.kernel - 1) as f64 * state.convolved * element;
            let whole = convolution + state.elements * if state.is_float32 { 4.0 } else { element };
            let steps = whole / server.tp as f64 / (BLOCK_STEP * token_bytes);
            block_tokens = block_tokens.max(steps.ceil() * BLOCK_STEP);
        }
        let batches = if server.pp == 1 { VLLM.batches_in_flight.at(server.release()) } else { 1 };
        Ok(Self {
            bytes_per_token: token_bytes
                * layers.iter().filter(|layer| layer.attention.is_some()).count() as f64,
            block_tokens,
            block_bytes: block_tokens * token_bytes * group_size as f64,
            groups: counts.into_iter().map(|(kind, count)| (kind, count.div_ceil(group_size))).collect(),
            tokens_in_flight: batch.tokens * batches,
            blocks_per_state: if server.enable_prefix_caching { 2.0 } else { 1.0 },
        })
    }

    pub fn request_bytes(&self, length: u64) -> f64 {
        let blocks = |tokens: u64| (tokens as f64 / self.block_tokens).ceil();
        let of_group = |kind: &Kind| match kind {
            Kind::Attention(Attention::Full) => blocks(length),
            Kind::Attention(Attention::Window(window)) => {
                blocks(length.min(window - 1 + self.tokens_in_flight)) + 1.0
            }
            Kind::State => self.blocks_per_state,
        };
        self.groups.iter().map(|(kind, count)| of_group(kind) * *count as f64).sum::<f64>() * self.block_bytes
    }

    pub fn concurrency(&self, pool_bytes: f64, length: u64) -> f64 {
        self.blocks(pool_bytes) * self.block_bytes / self.request_bytes(length)
    }

    /// The "GPU KV cache size" that this release of vLLM logs.
    pub fn tokens(&self, pool_bytes: f64, length: u64, server: &Server) -> f64 {
        if server.release() >= VLLM.logs_concurrency_from {
            return (self.concurrency(pool_bytes, length) * length as f64).floor();
        }
        (self.blocks(pool_bytes) / self.groups.values().sum::<u64>() as f64).floor() * self.block_tokens
    }

    fn blocks(&self, pool_bytes: f64) -> f64 {
        (pool_bytes.max(0.0) / self.block_bytes).floor()
    }
}

fn count_kinds(server: &Server, layers: &[Layer]) -> BTreeMap<Kind, u64> {
    let connector_interferes =
        server.kv_transfer_config.is_some() && server.release() < VLLM.connector_keeps_windows_from;
    let is_mixed = layers.iter().any(|layer| layer.attention == Some(Attention::Full));
    let loses_windows = is_mixed && (server.disable_hybrid_kv_cache_manager || connector_interferes);
    let mut counts = BTreeMap::new();
    for layer in layers {
        let attention =
            layer.attention.map(|own| Kind::Attention(if loses_windows { Attention::Full } else { own }));
        for kind in attention.into_iter().chain(layer.recurrent.then_some(Kind::State)) {
            *counts.entry(kind).or_default() += 1;
        }
    }
    counts
}

/// Of one attention layer on one GPU. The weights' quantisation has no bearing on it.
fn token_bytes(subject: &Subject, server: &Server) -> Reading<f64> {
    let element = match server.kv_cache_dtype.as_str() {
        "auto" if subject.quantization.as_ref().is_some_and(|scheme| scheme.has_fp8_cache) => 1,
        "auto" => server.element_bytes(),
        "float16" | "bfloat16" => 2,
        name if name.starts_with("fp8") => 1,
        name => return Err(Gap::Unknown(format!("the size of a `{name}` KV cache is not known"))),
    };
    let model = &subject.architecture;
    Ok(match &model.latent {
        None => product([2, model.kv_heads_per_gpu(server.tp), model.head_size, element]),
        Some(latent) if latent.sparse && element == 1 => SPARSE_FP8_BYTES + SPARSE_INDEX_BYTES,
        // Every GPU holds the whole latent vector.
        Some(latent) => {
            product([latent.rank + latent.rope, element])
                + if latent.sparse { SPARSE_INDEX_BYTES } else { 0.0 }
        }
    })
}
