//! What a KV pool holds. Layers of each kind form groups of one size, which draw on one pool of blocks.
//!
//! Attention layers hold every token, local layers only their window or chunk, and layers that borrow another's cache
//! nothing. Recurrent layers hold one state for each request, or more with prefix caching.

use std::collections::BTreeMap;

use super::architecture::{Architecture, State};
use super::assess::LoadedModel;
use super::config::{Gap, Reading};
use super::facts::{Batch, VLLM};
use super::layers::{Attention, Layer};
use super::server::Server;
use super::{hybrid, product};

/// What sparse latent attention keeps for each token of a layer: an index entry, and its own FP8 format.
const SPARSE_INDEX_BYTES: f64 = 132.0;
const SPARSE_FP8_BYTES: f64 = 656.0;
const BLOCK_STEP: f64 = 16.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Attention(Attention),
    State,
}

#[derive(Default)]
struct Layers {
    count: u64,
    bytes_per_token: f64,
}

/// The groups of one kind.
struct Groups {
    kind: Kind,
    count: u64,
    block_tokens: f64,
}

/// Of one GPU.
pub struct Cache {
    pub bytes_per_token: f64,
    block_tokens: f64,
    pub block_bytes: f64,
    groups: Vec<Groups>,
    tokens_in_flight: u64,
    /// The states that a request holds. `None` is one for each block of its context.
    states: Option<f64>,
}

impl Cache {
    pub fn new(subject: &LoadedModel, server: &Server, layers: &[Layer], batch: Batch) -> Reading<Self> {
        let (model, release, element) =
            (&subject.architecture, server.release(), element_bytes(subject, server)?);
        let kinds = by_kind(server, layers, |layer| token_bytes(model, layer, server.tp, element));
        let fewest = kinds.values().map(|layers| layers.count).min().unwrap_or(1);
        let most = kinds.values().map(|layers| layers.count).max().unwrap_or(1);
        let group_size = if 2 * most < 3 * fewest { most } else { fewest };

        let of_one = |layers: &Layers| layers.bytes_per_token / layers.count as f64;
        let widest = kinds.values().map(of_one).filter(|bytes| *bytes > 0.0).reduce(f64::max);
        // A stage with no attention pages its states as the other stages do.
        let widest = widest.unwrap_or_else(|| token_bytes(model, &Layer::default(), server.tp, element));
        let mut block_tokens = server.block_size.unwrap_or(VLLM.block_size.at(release)) as f64;
        if let Some(state) = model.state.as_ref().filter(|_| model.has_states()) {
            // A block grows until it can hold one state.
            let steps = state_bytes(state, server) / (BLOCK_STEP * widest);
            block_tokens = block_tokens.max(steps.ceil() * BLOCK_STEP);
        }
        let groups = |(kind, layers): (&Kind, &Layers)| {
            // Narrower layers fill a block with more tokens, if a whole number of times as many.
            let growth = Some(widest / of_one(layers)).filter(|growth| growth.fract() == 0.0).unwrap_or(1.0);
            Groups {
                kind: *kind,
                count: layers.count.div_ceil(group_size),
                block_tokens: block_tokens * growth,
            }
        };
        let batches = if server.pp == 1 { VLLM.batches_in_flight.at(release) } else { 1 };
        Ok(Self {
            bytes_per_token: kinds.values().map(|layers| layers.bytes_per_token).sum(),
            block_tokens,
            block_bytes: block_tokens * widest * group_size as f64,
            groups: kinds.iter().map(groups).collect(),
            tokens_in_flight: batch.tokens * batches,
            states: states_held(model, server),
        })
    }

    pub fn request_bytes(&self, length: u64) -> f64 {
        let of_groups = |groups: &Groups| {
            let blocks = |most: u64| (length.min(most) as f64 / groups.block_tokens).ceil();
            let each = match groups.kind {
                Kind::Attention(Attention::Full) => blocks(length),
                Kind::Attention(Attention::Window(window)) => {
                    blocks(window - 1 + self.tokens_in_flight) + 1.0
                }
                Kind::Attention(Attention::Chunk(chunk)) => blocks(chunk + self.tokens_in_flight),
                Kind::State => self.states.unwrap_or(blocks(length)),
            };
            each * groups.count as f64
        };
        self.groups.iter().map(of_groups).sum::<f64>() * self.block_bytes
    }

    pub fn concurrency(&self, pool_bytes: f64, length: u64) -> f64 {
        self.blocks(pool_bytes) * self.block_bytes / self.request_bytes(length)
    }

    /// The "GPU KV cache size" that this release of vLLM logs.
    pub fn tokens(&self, pool_bytes: f64, length: u64, server: &Server) -> f64 {
        if server.release() >= VLLM.logs_concurrency_from {
            return (self.concurrency(pool_bytes, length) * length as f64).floor();
        }
        let groups: u64 = self.groups.iter().map(|groups| groups.count).sum();
        (self.blocks(pool_bytes) / groups as f64).floor() * self.block_tokens
    }

    pub fn blocks(&self, pool_bytes: f64) -> f64 {
        (pool_bytes.max(0.0) / self.block_bytes).floor()
    }
}

fn by_kind(server: &Server, layers: &[Layer], token_bytes: impl Fn(&Layer) -> f64) -> BTreeMap<Kind, Layers> {
    let release = server.release();
    let is_mixed = layers.iter().any(|layer| layer.attention == Some(Attention::Full));
    let keeps_all = is_mixed && hybrid::off_because(server).is_some();
    let mut kinds = BTreeMap::<_, Layers>::new();
    for layer in layers {
        if let Some(own) = layer.attention.filter(|_| !layer.borrows_cache) {
            let is_kept =
                keeps_all || (matches!(own, Attention::Chunk(_)) && release < VLLM.frees_chunks_from);
            let alike =
                kinds.entry(Kind::Attention(if is_kept { Attention::Full } else { own })).or_default();
            alike.count += 1;
            alike.bytes_per_token += token_bytes(layer);
        }
        if layer.recurrent {
            kinds.entry(Kind::State).or_default().count += 1;
        }
    }
    kinds
}

fn states_held(model: &Architecture, server: &Server) -> Option<f64> {
    let is_aligned = server.release() >= VLLM.caches_aligned_states_from;
    if !server.enable_prefix_caching.unwrap_or(is_aligned) {
        return Some(1.0);
    }
    (is_aligned || model.state.as_ref().is_some_and(|state| !state.is_mamba)).then_some(2.0)
}

fn state_bytes(state: &State, server: &Server) -> f64 {
    let element = server.element_bytes() as f64;
    let convolution = (state.kernel - 1) as f64 * state.convolved * element;
    (convolution + state.elements * if state.is_float32 { 4.0 } else { element }) / server.tp as f64
}

/// The weights' quantisation has no bearing on it.
fn element_bytes(subject: &LoadedModel, server: &Server) -> Reading<u64> {
    Ok(match server.kv_cache_dtype.as_str() {
        "auto" if subject.quantization.as_ref().is_some_and(|scheme| scheme.has_fp8_cache) => 1,
        "auto" => server.element_bytes(),
        "float16" | "bfloat16" => 2,
        name if name.starts_with("fp8") => 1,
        name => return Err(Gap::Unknown(format!("the size of a `{name}` KV cache is not known"))),
    })
}

/// Of one attention layer on one GPU.
fn token_bytes(model: &Architecture, layer: &Layer, tp: u64, element: u64) -> f64 {
    let (kv, index) = (model.kv_heads(layer), if layer.has_index { SPARSE_INDEX_BYTES } else { 0.0 });
    match &model.latent {
        None => product([kv.per_gpu(tp), kv.key_size + kv.value_size, element]),
        // The values are padded to the keys' size.
        Some(latent) if !latent.is_cached => product([kv.per_gpu(tp), 2 * kv.key_size, element]),
        Some(_) if element == 1 && model.layers.iter().any(|layer| layer.has_index) => {
            SPARSE_FP8_BYTES + index
        }
        // Every GPU holds the whole latent vector.
        Some(latent) => product([latent.rank + latent.rope, element]) + index,
    }
}
