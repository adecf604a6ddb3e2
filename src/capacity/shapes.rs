//! The tensors that a checkpoint would hold, for a model of which there is only a config.

use super::architecture::{Architecture, Latent};
use super::config::{Config, Gap, Reading};
use super::layers::{Layer, Mlp};
use super::product;
use super::quantization::Quantization;
use crate::hub::Tensor;

pub fn tensors(
    config: &Config,
    model: &Architecture,
    quantization: Option<&Quantization>,
) -> Reading<Vec<Tensor>> {
    let table = product([model.vocabulary, model.hidden]);
    let mut tensors = vec![plain("model.embed_tokens", table), plain("lm_head", table)];
    if let Some(vision) = config.section(&["vision_config"]) {
        tensors.push(plain("vision_tower", vision_weights(&vision, model.hidden, config.copied_vision)?));
    }
    for (index, layer) in model.layers.iter().enumerate() {
        let name = |part: &str| format!("model.layers.{index}.{part}");
        tensors.push(plain(&name("norm"), product([2, model.hidden])));
        if let (Some(Mlp::Experts), Some(experts)) = (layer.mlp, &model.experts) {
            tensors.push(plain(&name("mlp.router"), product([experts.count, model.hidden])));
        }
        for (part, weights) in linear_modules(config, model, layer)? {
            let module = name(part);
            tensors.push(
                match quantization.map(|packing| packing.bytes_of(&module)).transpose()?.flatten() {
                    Some(bytes) => {
                        Tensor { dtype: "U8".into(), bytes: (weights * bytes) as u64, ..plain(&module, 0.0) }
                    }
                    None => plain(&module, weights),
                },
            );
        }
    }
    Ok(tensors)
}

fn plain(module: &str, weights: f64) -> Tensor {
    Tensor {
        name: format!("{module}.weight"),
        dtype: "BF16".into(),
        dimensions: 2,
        bytes: (weights * 2.0) as u64,
    }
}

type Modules = Vec<(&'static str, f64)>;

fn linear_modules(config: &Config, model: &Architecture, layer: &Layer) -> Reading<Modules> {
    let mut modules = match (layer.attention, &model.latent) {
        (None, _) => Vec::new(),
        (Some(_), Some(latent)) => latent_attention(config, model, latent)?,
        (Some(_), None) => {
            let across = |heads| product([model.hidden, heads, model.head_size]);
            let gates = if config.flag("attn_output_gate") == Some(true) { 2.0 } else { 1.0 };
            vec![
                ("self_attn.q_proj", across(model.heads) * gates),
                ("self_attn.k_proj", across(model.kv_heads)),
                ("self_attn.v_proj", across(model.kv_heads)),
                ("self_attn.o_proj", across(model.heads)),
            ]
        }
    };
    if let Some(state) = model.state.as_ref().filter(|_| layer.recurrent) {
        modules.push(("linear_attn.in_proj", model.hidden as f64 * (state.convolved + state.inner)));
        modules.push(("linear_attn.out_proj", model.hidden as f64 * state.inner));
    }
    let matrices = if config.family.gated.unwrap_or_else(|| is_gated(config)) { 3 } else { 2 };
    let mlp = |width, count| product([matrices, model.hidden, width, count]);
    match (layer.mlp, &model.experts) {
        (None, _) => {}
        (Some(Mlp::Experts), Some(experts)) => modules.extend([
            ("mlp.experts.*.up_proj", mlp(experts.width, experts.count)),
            ("mlp.shared_experts.up_proj", mlp(experts.shared_width, 1)),
        ]),
        (Some(_), _) => modules.push(("mlp.up_proj", mlp(model.mlp_width, 1))),
    }
    Ok(modules)
}

fn is_gated(config: &Config) -> bool {
    let activation = config.text(&["hidden_act", "hidden_activation", "activation_function"]);
    activation.is_none_or(|name| matches!(name, "silu" | "swish") || name.ends_with("glu"))
}

fn latent_attention(config: &Config, model: &Architecture, latent: &Latent) -> Reading<Modules> {
    let (key, value) = (config.required(&["qk_nope_head_dim"])?, config.required(&["v_head_dim"])?);
    let query_rank = config.size(&["q_lora_rank"])?;
    Ok(vec![
        ("self_attn.q_a_proj", product([model.hidden, query_rank.unwrap_or(0)])),
        ("self_attn.q_b_proj", product([query_rank.unwrap_or(model.hidden), model.heads, key + latent.rope])),
        ("self_attn.kv_a_proj_with_mqa", product([model.hidden, latent.rank + latent.rope])),
        ("self_attn.kv_b_proj", product([latent.rank, model.heads, key + value])),
        ("self_attn.o_proj", product([model.heads, value, model.hidden])),
    ])
}

/// The tower, and a projector of two matrices into the text model.
fn vision_weights(vision: &Config, text_hidden: u64, is_pixtral: bool) -> Reading<f64> {
    let size = |keys: &[&str]| {
        vision.size(keys)?.ok_or_else(|| Gap::Unknown(format!("its vision_config has no `{}`", keys[0])))
    };
    let hidden = size(&["embed_dim", "hidden_size"])?;
    let width = vision.size(&["intermediate_size"])?.unwrap_or(4 * hidden);
    let matrices = if is_pixtral || vision.text(&["hidden_act"]) == Some("silu") { 3 } else { 2 };
    let layer = product([hidden, 4 * hidden + matrices * width]);
    Ok(layer * size(&["num_hidden_layers", "depth"])? as f64 + product([text_hidden, hidden + text_hidden]))
}
