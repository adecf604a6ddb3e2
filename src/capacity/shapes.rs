//! The tensors that a checkpoint would hold, for a model of which there is only a config.

use super::architecture::{Architecture, Latent};
use super::config::{Config, Gap, Reading};
use super::layers::Layer;
use super::product;
use super::quantization::{Quantization, needs_headers};
use crate::hub::Tensor;

/// If less than this is quantised, the config likely calls the modules by names that llmd does not.
const LEAST_QUANTISED_SHARE: f64 = 0.25;

/// Names, and numbers of weights.
type Modules = Vec<(&'static str, f64)>;

pub fn tensors(
    config: &Config,
    model: &Architecture,
    quantization: Option<&Quantization>,
) -> Reading<Vec<Tensor>> {
    let (table, packing) =
        (product([model.vocabulary, model.hidden]), quantization.map(Quantization::packing).transpose()?);
    let mut tensors =
        vec![plain("embed_tokens", table), plain("per_layer_inputs", per_layer_inputs(config, model)?)];
    for key in ["vision_config", "audio_config"] {
        if let Some(tower) = config.section(&[key])? {
            tensors.push(plain(key, tower_weights(key, &tower, model.hidden)?));
        }
    }
    let mut linear = vec![("lm_head".to_owned(), table)];
    for (index, layer) in model.layers.iter().enumerate() {
        let name = |module: &str| {
            let parts =
                module.split('.').map(|part| config.family.names.get(part).map_or(part, String::as_str));
            format!("layers.{index}.{}", parts.collect::<Vec<_>>().join("."))
        };
        tensors.push(plain(&name("norm"), product([2, model.hidden])));
        if let Some(experts) = model.experts.as_ref().filter(|_| layer.has_experts) {
            tensors.push(plain(&name("mlp.router"), product([experts.count, model.hidden])));
        }
        let modules = [mixers(config, model, layer)?, mlps(config, model, layer)?].concat();
        linear.extend(modules.into_iter().map(|(module, weights)| (name(module), weights)));
    }

    let (mut in_layers, mut packed) = (-table, 0.0);
    for (module, weights) in linear {
        in_layers += weights;
        tensors.push(match packing.as_ref().and_then(|packing| packing.bytes_of(&module)) {
            Some(bytes) => {
                packed += weights;
                Tensor { dtype: "U8".into(), bytes: (weights * bytes) as u64, ..plain(&module, 0.0) }
            }
            None => plain(&module, weights),
        });
    }
    if packing.is_some() && packed < in_layers * LEAST_QUANTISED_SHARE {
        return Err(needs_headers("which modules are quantised"));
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

fn mixers(config: &Config, model: &Architecture, layer: &Layer) -> Reading<Modules> {
    let (kv, mut modules) = (model.kv_heads(layer), Vec::new());
    let across = |heads, size| product([model.hidden, heads, size]);
    if layer.attention.is_some() {
        let gates = if config.flag("attn_output_gate")? == Some(true) { 2.0 } else { 1.0 };
        modules = match &model.latent {
            Some(latent) => latent_attention(config, model, layer, latent)?,
            None => vec![
                ("self_attn.q_proj", across(model.heads, kv.key_size) * gates),
                ("self_attn.k_proj", across(kv.count, kv.key_size)),
                ("self_attn.v_proj", across(kv.count, kv.value_size)),
            ],
        };
        modules.push(("self_attn.o_proj", across(model.heads, kv.value_size)));
    }
    if let Some(state) = model.state.as_ref().filter(|_| layer.recurrent) {
        modules.push(("linear_attn.in_proj", model.hidden as f64 * (state.convolved + state.inner)));
        modules.push(("linear_attn.out_proj", model.hidden as f64 * state.inner));
    }
    Ok(modules)
}

fn latent_attention(
    config: &Config,
    model: &Architecture,
    layer: &Layer,
    latent: &Latent,
) -> Reading<Modules> {
    let (kv, query_rank) = (model.global, config.size(&["q_lora_rank"])?);
    let query_input = query_rank.unwrap_or(model.hidden);
    let mut modules = vec![
        ("self_attn.q_a_proj", product([model.hidden, query_rank.unwrap_or(0)])),
        ("self_attn.q_b_proj", product([query_input, model.heads, kv.key_size])),
        ("self_attn.kv_a_proj_with_mqa", product([model.hidden, latent.rank + latent.rope])),
        (
            "self_attn.kv_b_proj",
            product([latent.rank, model.heads, kv.key_size - latent.rope + kv.value_size]),
        ),
    ];
    if layer.has_index {
        let (heads, size) = (config.required(&["index_n_heads"])?, config.required(&["index_head_dim"])?);
        modules.push((
            "self_attn.indexer.wq_b",
            product([query_input, heads, size]) + product([model.hidden, heads + size]),
        ));
    }
    Ok(modules)
}

fn mlps(config: &Config, model: &Architecture, layer: &Layer) -> Reading<Modules> {
    let activation = config.text(&["hidden_act", "hidden_activation", "activation_function"]);
    let matrices = matrices(config, activation.unwrap_or("silu"));
    let mut modules = Vec::new();
    if layer.has_mlp {
        let is_doubled = layer.borrows_cache && config.flag("use_double_wide_mlp")? == Some(true);
        modules.push((
            "mlp.up_proj",
            matrices * product([model.hidden, model.mlp_width, 1 + u64::from(is_doubled)]),
        ));
    }
    if let Some(experts) = model.experts.as_ref().filter(|_| layer.has_experts) {
        let name = if layer.has_mlp { "experts.0.up_proj" } else { "mlp.experts.0.up_proj" };
        modules.push((name, matrices * product([experts.input, experts.width, experts.count])));
        modules
            .push(("mlp.shared_experts.up_proj", matrices * product([model.hidden, experts.shared_width])));
        if experts.input != model.hidden {
            modules.push(("mlp.fc1_latent_proj", product([2, model.hidden, experts.input])));
        }
    }
    Ok(modules)
}

fn matrices(config: &Config, activation: &str) -> f64 {
    let is_gated = matches!(activation, "silu" | "swish") || activation.contains("glu");
    config.family.mlp_matrices.unwrap_or(if is_gated { 3.0 } else { 2.0 })
}

/// A second embedding, with a slice for each layer, and its three projections.
fn per_layer_inputs(config: &Config, model: &Architecture) -> Reading<f64> {
    let size = config.size(&["hidden_size_per_layer_input"])?.unwrap_or(0);
    let rows = config.size(&["vocab_size_per_layer_input"])?.unwrap_or(model.vocabulary);
    Ok(product([size, model.layers.len() as u64, rows + 3 * model.hidden]))
}

/// An encoder, and its projectors of two matrices into the text model.
fn tower_weights(key: &str, tower: &Config, text_hidden: u64) -> Reading<f64> {
    let size = |keys: &[&str]| {
        tower.size(keys)?.ok_or_else(|| Gap::Unknown(format!("its {key} has no `{}`", keys[0])))
    };
    let hidden = tower.size(&["embed_dim"])?;
    let hidden = hidden.map_or_else(|| size(&["hidden_size", "vt_hidden_size", "d_model", "width"]), Ok)?;
    let depth = size(&["num_hidden_layers", "vt_num_hidden_layers", "depth", "layers"])?;
    let width = tower.size(&["intermediate_size", "vt_intermediate_size"])?.unwrap_or(4 * hidden);
    let mlp = matrices(tower, tower.text(&["hidden_act"]).unwrap_or("gelu")) * product([hidden, width]);
    let projector = match tower.size(&["spatial_merge_size"])? {
        Some(side) => product([hidden, side, side]) * (product([hidden, side, side]) + text_hidden as f64),
        None => product([text_hidden, hidden + text_hidden]),
    };
    let projectors = 1 + tower.get("deepstack_visual_indexes").as_array().map_or(0, Vec::len);
    Ok((product([4, hidden, hidden]) + mlp) * depth as f64 + projector * projectors as f64)
}
