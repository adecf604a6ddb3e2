//! The context length that vLLM derives from a config.

use super::config::{Config, Reading};
use super::facts::{Release, VLLM};

const DEFAULT_LENGTH: u64 = 2048;
/// vLLM makes the rotary table this much longer where video can advance the position.
const MROPE_GROWTH: u64 = 4;
#[rustfmt::skip]
const LIMIT_KEYS: [&str; 8] = [
    "max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_target_positions",
    "max_sequence_length", "max_seq_length", "seq_len",
];

#[derive(Clone, Copy)]
pub struct Context {
    /// `None` when the config names none, and any length passes.
    pub limit: Option<u64>,
    /// What an unset `--max-model-len` means.
    pub default: u64,
    /// The rows of the rotary table.
    pub positions: u64,
}

impl Context {
    pub fn read(config: &Config, release: Release) -> Reading<Self> {
        let mut limits = Vec::new();
        for key in LIMIT_KEYS {
            limits.extend(config.size(&[key])?);
        }
        let Some(plain) = config.size(&["model_max_length"])?.or(limits.into_iter().min()) else {
            return Ok(Self { limit: None, default: DEFAULT_LENGTH, positions: 0 });
        };
        let Some(rope) = config.section(&["rope_scaling", "rope_parameters"])? else {
            return Ok(Self { limit: Some(plain), default: plain, positions: plain });
        };
        let rope = rope.section(&["full_attention"])?.unwrap_or(rope);
        let key = ["original_max_position_embeddings"];
        let original = rope.size(&key)?.or(config.size(&key)?).unwrap_or(plain);
        let factor = rope.number(&["factor"])?.unwrap_or(1.0);
        let scaled = |length: u64| ((length as f64 * factor) as u64).clamp(1, 1 << 40);
        let kind = rope.text(&["rope_type", "type"]).unwrap_or_default();
        let is_longrope = matches!(kind, "longrope" | "su");
        let positions = match kind {
            _ if is_longrope || kind == "llama3" => plain,
            "yarn" | "deepseek_yarn" => scaled(original),
            _ => scaled(plain),
        };
        let keeps_limit =
            config.family.rope_keeps_limit || (kind == "yarn" && release >= VLLM.unscaled_yarn_from);
        let limit = if keeps_limit { plain } else { positions };
        let positions = positions * if rope.get("mrope_section").is_array() { MROPE_GROWTH } else { 1 };
        Ok(Self { limit: Some(limit), default: if is_longrope { original } else { limit }, positions })
    }
}
