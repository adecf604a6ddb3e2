//! What each layer is made of. Families say so in many ways.

use serde_json::Value;

use super::config::{Config, Gap, Reading, malformed};

const MOST_LAYERS: u64 = 1024;
const KIND_LISTS: [&str; 2] = ["layer_types", "layers_block_type"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attention {
    Full,
    Window(u64),
    /// It sees back to the start of its chunk.
    Chunk(u64),
}

#[derive(Clone, Copy, Default)]
pub struct Layer {
    pub attention: Option<Attention>,
    /// It attends over an earlier layer's cache, and keeps none.
    pub borrows_cache: bool,
    /// Sparse attention's index, which has an entry for each token.
    pub has_index: bool,
    /// Mamba or linear attention, which keeps one fixed state for each request.
    pub recurrent: bool,
    pub has_mlp: bool,
    pub has_experts: bool,
}

pub fn read(config: &Config, has_experts: bool, has_state: bool) -> Reading<Vec<Layer>> {
    let kinds = KIND_LISTS.iter().find_map(|key| config.get(key).as_array());
    let count_keys = ["num_hidden_layers", "n_layer", "num_layers", "n_layers"];
    let count = match kinds {
        Some(kinds) if config.number(&count_keys)?.is_none() => kinds.len() as u64,
        _ => config.required(&count_keys)?,
    };
    if !(1..=MOST_LAYERS).contains(&count) {
        return Err(malformed(format_args!("it has {count} layers, and the limits are 1 and {MOST_LAYERS}")));
    }
    let pattern = config.text(&["hybrid_override_pattern"]);
    let has_one_part = pattern.is_some() || config.family.one_part_layers;
    let with_cache = count.saturating_sub(config.size(&["num_kv_shared_layers"])?.unwrap_or(0));
    let is_indexed = config.size(&["index_head_dim"])?.is_some();

    let layer = |index: u64| {
        let at = index as usize;
        let kind = match (pattern, kinds) {
            (Some(pattern), _) => pattern.get(at..=at),
            (None, Some(kinds)) => kinds.get(at).and_then(Value::as_str),
            (None, None) => Some(implied_kind(config, index, has_state)?),
        };
        let kind =
            kind.ok_or_else(|| malformed(format_args!("its list of layer kinds lacks layer {index}")))?;
        let mut layer = of_kind(config, kind)?;
        if !has_one_part {
            layer.has_experts = has_experts && is_sparse(config, index)?;
            layer.has_mlp = !layer.has_experts || config.flag("enable_moe_block")? == Some(true);
        }
        layer.borrows_cache = index >= with_cache;
        layer.has_index = is_indexed && config.get("indexer_types")[at] != "shared";
        Ok(layer)
    };
    (0..count).map(layer).collect()
}

fn of_kind(config: &Config, kind: &str) -> Reading<Layer> {
    let none = Layer::default();
    let attends = |attention: Option<_>| Layer { attention: attention.or(Some(Attention::Full)), ..none };
    Ok(match kind {
        "*" | "attention" | "full_attention" | "deepseek_sparse_attention" | "indexed_attention" => {
            attends(None)
        }
        "sliding_attention" => {
            let is_used = config.flag("use_sliding_window")? != Some(false);
            attends(config.size(&["sliding_window"])?.filter(|_| is_used).map(Attention::Window))
        }
        "chunked_attention" => attends(config.size(&["attention_chunk_size"])?.map(Attention::Chunk)),
        "M" | "mamba" | "linear_attention" => Layer { recurrent: true, ..none },
        "attention_and_mamba" => Layer { recurrent: true, ..attends(None) },
        "-" | "mlp" => Layer { has_mlp: true, ..none },
        "E" | "moe" => Layer { has_experts: true, ..none },
        other => return Err(Gap::Unknown(format!("it has layers of the kind `{other:.40}`"))),
    })
}

/// For a config that has a rule in place of a list.
fn implied_kind(config: &Config, index: u64, has_state: bool) -> Reading<&'static str> {
    let is_every = |keys| Ok(config.size(keys)?.map(|period| (index + 1).is_multiple_of(period)));
    let (is_full, otherwise) = if config.family.mamba_beside_attention {
        (false, "attention_and_mamba")
    } else if let Some(is_full) = is_every(&["full_attention_interval"])? {
        (is_full, "mamba")
    } else if let Some(period) = config.size(&["attn_layer_period"])? {
        (index % period == config.size(&["attn_layer_offset"])?.unwrap_or(0), "mamba")
    } else if config.get("attn_layer_indices").is_array() {
        (config.lists("attn_layer_indices", index), "mamba")
    } else if has_state {
        return Err(Gap::Unknown("config.json does not say which layers are recurrent".into()));
    } else if let Some(is_full) = is_every(&["no_rope_layer_interval"])? {
        (is_full, "chunked_attention")
    } else if let Some(marks) = config.get("hybrid_layer_pattern").as_array() {
        (marks.get(index as usize).is_none_or(|mark| *mark == 0), "sliding_attention")
    } else if let Some(letters) = config.text(&["sliding_window_pattern"]) {
        (letters.chars().cycle().nth(index as usize) != Some('L'), "sliding_attention")
    } else {
        let first_window = config.size(&["max_window_layers"])?.unwrap_or(0);
        let is_full = is_every(&["sliding_window_pattern", "_sliding_window_pattern"])?;
        (is_full.unwrap_or(index < first_window), "sliding_attention")
    };
    Ok(if is_full { "full_attention" } else { otherwise })
}

fn is_sparse(config: &Config, index: u64) -> Reading<bool> {
    let marks = ["mlp_layer_types", "moe_layer_freq"].map(|key| &config.get(key)[index as usize]);
    if let Some(mark) = marks.into_iter().find(|mark| !mark.is_null()) {
        return Ok(*mark != "dense" && *mark != 0);
    }
    if let Some(period) = config.size(&["expert_layer_period"])? {
        return Ok(index % period == config.size(&["expert_layer_offset"])?.unwrap_or(0));
    }
    let first = config.size(&["first_k_dense_replace", "moe_layer_start_index", "num_dense_layers"])?;
    let step = config.size(&["decoder_sparse_step", "interleave_moe_layer_step"])?.unwrap_or(1);
    Ok(index >= first.unwrap_or(0)
        && (index + 1).is_multiple_of(step)
        && !config.lists("mlp_only_layers", index))
}
