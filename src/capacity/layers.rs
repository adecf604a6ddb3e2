//! What each layer is made of. Families say so in many ways.

use serde_json::Value;

use super::config::{Config, Gap, Reading, malformed};

const MOST_LAYERS: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attention {
    Full,
    Window(u64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mlp {
    Dense,
    Experts,
}

#[derive(Clone, Copy, Default)]
pub struct Layer {
    pub attention: Option<Attention>,
    /// Mamba or linear attention, which keeps one fixed state for each request.
    pub recurrent: bool,
    pub mlp: Option<Mlp>,
}

pub fn read(config: &Config, has_experts: bool, has_state: bool) -> Reading<Vec<Layer>> {
    let count = config.required(&["num_hidden_layers", "n_layer", "num_layers", "n_layers"])?;
    if count > MOST_LAYERS {
        return Err(malformed(format_args!("{count} layers are over the limit of {MOST_LAYERS}")));
    }
    let layer = |index| {
        if let Some(pattern) = config.text(&["hybrid_override_pattern"]) {
            return lettered(pattern, index);
        }
        let mlp = if has_experts && is_sparse(config, index)? { Mlp::Experts } else { Mlp::Dense };
        Ok(Layer { mlp: Some(mlp), ..mixer(config, index, has_state)? })
    };
    (0..count).map(layer).collect()
}

/// Each layer is one thing only.
fn lettered(pattern: &str, index: u64) -> Reading<Layer> {
    let none = Layer::default();
    match pattern.chars().nth(index as usize) {
        Some('M') => Ok(Layer { recurrent: true, ..none }),
        Some('*') => Ok(Layer { attention: Some(Attention::Full), ..none }),
        Some('-') => Ok(Layer { mlp: Some(Mlp::Dense), ..none }),
        Some('E') => Ok(Layer { mlp: Some(Mlp::Experts), ..none }),
        Some(other) => Err(Gap::Unknown(format!("it has layers of the kind `{other}`"))),
        None => Err(malformed("`hybrid_override_pattern` is shorter than the number of layers")),
    }
}

fn mixer(config: &Config, index: u64, has_state: bool) -> Reading<Layer> {
    let window =
        config.size(&["sliding_window"])?.filter(|_| config.flag("use_sliding_window") != Some(false));
    let attends = |attention| Layer { attention: Some(attention), ..Layer::default() };
    let (full, windowed) =
        (attends(Attention::Full), attends(window.map_or(Attention::Full, Attention::Window)));
    let recurrent = Layer { recurrent: true, ..Layer::default() };
    let is_every = |keys| Ok(config.size(keys)?.map(|period| (index + 1).is_multiple_of(period)));

    if let Some(kinds) =
        ["layer_types", "layers_block_type"].iter().find_map(|key| config.get(key).as_array())
    {
        return match kinds.get(index as usize).and_then(Value::as_str) {
            // vLLM keeps every token of a chunked layer unless told otherwise.
            Some("full_attention" | "attention" | "chunked_attention") => Ok(full),
            Some("sliding_attention") => Ok(windowed),
            Some("linear_attention" | "mamba") => Ok(recurrent),
            Some(other) => Err(Gap::Unknown(format!("it has layers of the kind `{other}`"))),
            None => Err(malformed(format_args!("`layer_types` does not name layer {index}"))),
        };
    }
    if !has_state {
        let has_no_window = match is_every(&["sliding_window_pattern", "_sliding_window_pattern"])? {
            Some(is_full) => is_full,
            None => index < config.size(&["max_window_layers"])?.unwrap_or(0),
        };
        return Ok(if has_no_window { full } else { windowed });
    }
    let has_attention = if let Some(is_full) = is_every(&["full_attention_interval"])? {
        is_full
    } else if let Some(period) = config.size(&["attn_layer_period"])? {
        index % period == config.size(&["attn_layer_offset"])?.unwrap_or(0)
    } else if config.get("attn_layer_indices").is_array() {
        config.lists("attn_layer_indices", index)
    } else {
        // With no pattern, a model that has attention heads runs both side by side in every layer.
        return Ok(Layer { recurrent: true, ..full });
    };
    Ok(if has_attention { full } else { recurrent })
}

fn is_sparse(config: &Config, index: u64) -> Reading<bool> {
    if let Some(period) = config.size(&["expert_layer_period"])? {
        return Ok(index % period == config.size(&["expert_layer_offset"])?.unwrap_or(0));
    }
    let first = config.size(&["first_k_dense_replace", "moe_layer_start_index"])?.unwrap_or(0);
    let step = config.size(&["decoder_sparse_step", "interleave_moe_layer_step"])?.unwrap_or(1);
    Ok(index >= first && (index + 1).is_multiple_of(step) && !config.lists("mlp_only_layers", index))
}
