//! Deals a checkpoint's tensors out to GPUs, as vLLM's loader does. A tensor's name says how.
//!
//! Tied embeddings load once, and draft layers and speech decoders not at all. The rotary table and MXFP4's padding are
//! added.

use std::ops::Range;

use super::assess::LoadedModel;
use super::facts::VLLM;
use super::server::Server;
use crate::hub::Tensor;

const LAYER_LISTS: [&str; 4] = ["layers", "h", "blocks", "layer"];
const TOWERS: [&str; 5] = ["vision", "visual", "audio", "projector", "vit"];
#[rustfmt::skip]
const EMBEDDINGS: [&str; 7] =
    ["embed_tokens", "wte", "word_embeddings", "embed_in", "tok_embeddings", "embeddings", "embedding"];
const HEADS: [&str; 4] = ["lm_head", "embed_out", "output", "output_layer"];
const ROUTERS: [&str; 3] = ["gate", "router", "shared_expert_gate"];
#[rustfmt::skip]
const COPIED: [&str; 9] = [
    "q_a_proj", "kv_a_proj_with_mqa", "wq_a", "wkv_a_with_mqa", "indexer", "wpe", "embed_positions",
    "fc1_latent_proj", "fc2_latent_proj",
];
const KEYS_AND_VALUES: [&str; 4] = ["k_proj", "v_proj", "wk", "wv"];
/// Draft layers, which load only for speculative decoding, and the parts that make speech.
const UNUSED: [&str; 5] = ["mtp", "mtp_layers", "talker", "token2wav", "code2wav"];
/// Buffers that old checkpoints hold and vLLM skips.
const SKIPPED: [&str; 4] = [".inv_freq", ".attn.bias", ".attention.bias", ".masked_bias"];

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Embedding,
    Layer(usize),
    Head,
    Tower,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum Split {
    ByTensor,
    /// In this layer.
    ByKvHead(usize),
    ByExpert,
    Copied,
}

/// A tensor that vLLM loads.
pub struct Piece {
    place: Place,
    split: Split,
    bytes: f64,
    /// Of a plain float, which is converted to the server's type.
    float_bytes: Option<f64>,
    is_linear: bool,
}

/// Layers past the last are draft layers.
pub fn pieces(tensors: &[Tensor], layers: usize, copied_vision: bool) -> Vec<Piece> {
    let piece = |tensor: &Tensor| {
        let parts: Vec<&str> = tensor.name.split('.').collect();
        let has = |names: &[&str]| parts.iter().any(|part| names.contains(part));
        let place = place(&parts);
        let is_unused = has(&UNUSED) || matches!(place, Place::Layer(index) if index >= layers);
        if is_unused || SKIPPED.iter().any(|end| tensor.name.ends_with(end)) {
            return None;
        }
        let is_small = tensor.name.contains("norm") || has(&ROUTERS);
        let split = match place {
            Place::Tower if copied_vision => Split::Copied,
            Place::Tower => Split::ByTensor,
            _ if has(&["experts"]) || (has(&["block_sparse_moe"]) && !is_small) => Split::ByExpert,
            _ if is_small || has(&COPIED) => Split::Copied,
            Place::Layer(index) if has(&KEYS_AND_VALUES) => Split::ByKvHead(index),
            _ => Split::ByTensor,
        };
        let float_bytes = match tensor.dtype.as_str() {
            _ if tensor.name.contains("scale") => None,
            "F32" => Some(4.0),
            "F16" | "BF16" => Some(2.0),
            _ => None,
        };
        let is_linear = matches!(place, Place::Layer(_)) && tensor.dimensions > 1 && !is_small;
        Some(Piece { place, split, bytes: tensor.bytes as f64, float_bytes, is_linear })
    };
    tensors.iter().filter_map(piece).collect()
}

fn place(parts: &[&str]) -> Place {
    let has = |names: &[&str]| parts.iter().any(|part| names.contains(part));
    let index =
        parts.windows(2).find_map(|pair| LAYER_LISTS.contains(&pair[0]).then(|| pair[1].parse().ok())?);
    match index {
        _ if parts.iter().flat_map(|part| part.split('_')).any(|word| TOWERS.contains(&word)) => Place::Tower,
        Some(index) => Place::Layer(index),
        None if has(&HEADS) => Place::Head,
        None if has(&EMBEDDINGS) => Place::Embedding,
        None => Place::Other,
    }
}

/// The layers of each pipeline stage. Leftovers go to the second-last stage, and then backwards.
pub fn stages(layers: usize, count: usize) -> Vec<Range<usize>> {
    let mut start = 0;
    let stage = |index: usize| {
        let has_extra = (1..=layers % count).contains(&(count - 1 - index));
        let range = start..start + layers / count + usize::from(has_extra);
        start = range.end;
        range
    };
    (0..count).map(stage).collect()
}

/// The bytes on each GPU of the stage that has these layers.
pub fn per_gpu(subject: &LoadedModel, server: &Server, layers: &Range<usize>) -> f64 {
    let model = &subject.architecture;
    let (is_first, is_last) = (layers.start == 0, layers.end == model.layers.len());
    let is_tied = model.tied_embeddings || subject.pieces.iter().all(|piece| piece.place != Place::Head);
    let is_here = |piece: &&Piece| match piece.place {
        Place::Embedding => is_first || (is_last && is_tied),
        Place::Layer(index) => layers.contains(&index),
        Place::Head => is_last && !is_tied,
        Place::Tower | Place::Other => is_first,
    };
    let element = server.element_bytes() as f64;
    let linear = if subject.quantization.is_some() { None } else { bytes_when_loaded(server) };
    let expert_share = expert_padding(subject, server) / (server.tp * server.dp) as f64;
    let bytes = |piece: &Piece| {
        let width = linear.filter(|_| piece.is_linear).unwrap_or(element);
        let whole = piece.float_bytes.map_or(piece.bytes, |stored| piece.bytes / stored * width);
        whole
            * match piece.split {
                Split::ByTensor => 1.0 / server.tp as f64,
                Split::ByKvHead(index) => {
                    let kv = model.kv_heads(&model.layers[index]);
                    kv.per_gpu(server.tp) as f64 / kv.count as f64
                }
                Split::ByExpert => expert_share,
                Split::Copied => 1.0,
            }
    };
    let rotary_table = subject.context.positions as f64 * model.rotary_width * element;
    subject.pieces.iter().filter(is_here).map(bytes).sum::<f64>() + rotary_table
}

/// Of a linear layer's weight, under a method that can quantise a plain checkpoint.
pub fn bytes_when_loaded(server: &Server) -> Option<f64> {
    match server.quantization()?.as_str() {
        "fp8" => Some(1.0),
        "bitsandbytes" => Some(0.5 + 1.0 / 64.0),
        _ => None,
    }
}

fn expert_padding(subject: &LoadedModel, server: &Server) -> f64 {
    let model = &subject.architecture;
    let Some(experts) = model.experts.as_ref().filter(|_| subject.is_mxfp4()) else { return 1.0 };
    let slice = experts.width.div_ceil(server.expert_slices());
    let growth = |size: u64, multiple: u64| size.next_multiple_of(multiple) as f64 / size as f64;
    growth(slice, VLLM.mxfp4_slice_multiple.at(server.release()))
        * growth(model.hidden, VLLM.mxfp4_hidden_multiple)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leftover_layers_go_backwards_from_the_second_last_stage() {
        assert_eq!(stages(61, 4), [0..15, 15..30, 30..46, 46..61]);
        assert_eq!(stages(7, 4), [0..2, 2..4, 4..6, 6..7]);
    }
}
