//! The sizes of a model that decide its memory.

use serde_json::Value;

use super::config::{Config, Gap, Reading, malformed};
use super::layers::{self, Layer, Mlp};

/// A config that sets one of these has a cache of a kind that llmd does not count.
const NOT_COUNTED: [(&str, &str); 8] = [
    ("is_encoder_decoder", "it is an encoder-decoder"),
    ("type_vocab_size", "it is an encoder, which keeps no KV cache"),
    ("cross_attention_layers", "it has cross-attention layers"),
    ("num_kv_shared_layers", "its layers share their KV cache"),
    ("block_configs", "its layers differ in shape"),
    ("global_head_dim", "its layers differ in head size"),
    ("linear_attn_config", "it has linear attention of another kind"),
    ("attn_type_list", "it has linear attention of another kind"),
];

pub struct Architecture {
    pub hidden: u64,
    pub heads: u64,
    pub kv_heads: u64,
    pub head_size: u64,
    pub rotary_width: f64,
    pub vocabulary: u64,
    pub mlp_width: u64,
    pub tied_embeddings: bool,
    pub layers: Vec<Layer>,
    pub latent: Option<Latent>,
    pub experts: Option<Experts>,
    pub state: Option<State>,
    pub has_vision: bool,
}

/// Multi-head latent attention.
pub struct Latent {
    pub rank: u64,
    pub rope: u64,
    /// It keeps an index entry for each token too.
    pub sparse: bool,
}

pub struct Experts {
    pub count: u64,
    pub width: u64,
    pub shared_width: u64,
}

/// Of a recurrent layer, before tensor parallelism divides it.
pub struct State {
    /// The layer's inner width, and that of the convolution's input.
    pub inner: f64,
    pub convolved: f64,
    pub kernel: u64,
    pub elements: f64,
    pub is_float32: bool,
}

impl Architecture {
    pub fn read(config: &Config) -> Reading<Self> {
        let is_set = |value: &Value| !(value.is_null() || *value == false || *value == 0);
        if let Some((_, reason)) = NOT_COUNTED.iter().find(|(key, _)| is_set(config.get(key))) {
            return Err(Gap::Unknown((*reason).into()));
        }
        let hidden = config.required(&["hidden_size", "n_embd", "d_model", "n_embed"])?;
        let heads = config.required(&["num_attention_heads", "n_head", "n_heads"])?;
        let head_size =
            config.size(&["head_dim", "attention_head_dim", "kv_channels"])?.unwrap_or(hidden / heads);
        if head_size == 0 {
            return Err(malformed(format_args!("{heads} heads do not fit a hidden size of {hidden}")));
        }
        let latent = config.size(&["kv_lora_rank"])?.map(|rank| {
            let sparse = is_set(config.get("index_head_dim"));
            Ok(Latent { rank, rope: config.required(&["qk_rope_head_dim"])?, sparse })
        });
        let (latent, experts, state) = (latent.transpose()?, experts(config)?, state(config, hidden)?);
        let layers = layers::read(config, experts.is_some(), state.is_some())?;
        if layers.iter().any(|layer| layer.recurrent) && state.is_none() {
            return Err(Gap::Unknown("its recurrent layers are of a kind that llmd does not know".into()));
        }
        let rotary_share = config.number(&["partial_rotary_factor", "rotary_pct"])?.unwrap_or(1.0);
        Ok(Self {
            hidden,
            heads,
            kv_heads: kv_heads(config)?.unwrap_or(heads),
            head_size,
            rotary_width: latent
                .as_ref()
                .map_or(head_size as f64 * rotary_share, |latent| latent.rope as f64),
            vocabulary: config.required(&["vocab_size", "padded_vocab_size"])?,
            mlp_width: match layers.iter().any(|layer| layer.mlp == Some(Mlp::Dense)) {
                true => mlp_width(config, hidden)?,
                false => 0,
            },
            tied_embeddings: config.flag("tie_word_embeddings").unwrap_or(false),
            has_vision: config.get("vision_config").is_object(),
            layers,
            latent,
            experts,
            state,
        })
    }

    /// Past the number of KV heads, more GPUs only hold copies.
    pub fn kv_heads_per_gpu(&self, tp: u64) -> u64 {
        (self.kv_heads / tp).max(1)
    }
}

fn kv_heads(config: &Config) -> Reading<Option<u64>> {
    if config.flag("multi_query") == Some(true) && config.flag("new_decoder_architecture") != Some(true) {
        return Ok(Some(1));
    }
    let keys = ["n_head_kv", "num_kv_heads", "num_key_value_heads", "multi_query_group_num"];
    config.number(&keys)?.map(|_| config.required(&keys)).transpose()
}

fn mlp_width(config: &Config, hidden: u64) -> Reading<u64> {
    let keys = ["intermediate_size", "ffn_dim", "n_inner", "ffn_hidden_size"];
    let own = config.size(&["intermediate_size_mlp", "shared_intermediate_size"])?.or(config.size(&keys)?);
    own.or(config.family.mlp_ratio.map(|ratio| ratio * hidden)).map_or_else(|| config.required(&keys), Ok)
}

fn experts(config: &Config) -> Reading<Option<Experts>> {
    let count = config.size(&["num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"])?;
    let Some(count) = count.filter(|count| *count > 1) else { return Ok(None) };
    let width = config.required(&["moe_intermediate_size", "intermediate_size"])?;
    let shared_keys = [
        "shared_expert_intermediate_size",
        "shared_intermediate_size",
        "moe_shared_expert_intermediate_size",
    ];
    let shared_count = config.size(&["n_shared_experts", "num_shared_experts", "moe_num_shared_experts"])?;
    let shared_width = config.size(&shared_keys)?.unwrap_or(shared_count.unwrap_or(0).saturating_mul(width));
    Ok(Some(Experts { count, width, shared_width }))
}

fn state(config: &Config, hidden: u64) -> Reading<Option<State>> {
    let is_float32 = config.text(&["mamba_ssm_dtype", "mamba_ssm_cache_dtype"]) == Some("float32");
    let need = |keys: &[&str]| Ok(config.required(keys)? as f64);
    if let Some(kernel) = config.size(&["linear_conv_kernel_dim"])? {
        let key_size = need(&["linear_key_head_dim"])?;
        let inner = need(&["linear_num_value_heads"])? * need(&["linear_value_head_dim"])?;
        let convolved = 2.0 * need(&["linear_num_key_heads"])? * key_size + inner;
        return Ok(Some(State { inner, convolved, kernel, elements: inner * key_size, is_float32 }));
    }
    let Some(size) = config.size(&["mamba_d_state", "ssm_state_size"])? else { return Ok(None) };
    let heads = config.number(&["mamba_n_heads", "mamba_num_heads"])?;
    let inner = match (config.number(&["mamba_d_ssm"])?, heads.zip(config.get("mamba_head_dim").as_f64())) {
        (Some(inner), _) => inner,
        (None, Some((heads, head_size))) => heads * head_size,
        (None, None) => need(&["mamba_expand", "expand"])? * hidden as f64,
    };
    // The first Mamba has no groups, and convolves its inner width only.
    let groups = config.number(&["mamba_n_groups", "n_groups"])?.unwrap_or(0.0);
    let (convolved, kernel) =
        (inner + 2.0 * groups * size as f64, config.required(&["mamba_d_conv", "conv_kernel"])?);
    Ok(Some(State { inner, convolved, kernel, elements: inner * size as f64, is_float32 }))
}
