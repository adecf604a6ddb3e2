//! The sizes of a model that decide its memory.

use serde_json::Value;

use super::config::{Config, Gap, Reading, malformed};
use super::facts::VLLM;
use super::layers::{self, Attention, Layer};

/// A config that sets one of these has a cache of a kind that llmd does not count.
const NOT_COUNTED: [(&str, &[&str]); 8] = [
    ("it is an encoder-decoder", &["is_encoder_decoder"]),
    ("it has cross-attention layers", &["cross_attention_layers"]),
    ("it is an encoder, which keeps no KV cache", &["type_vocab_size", "classifier_pooling"]),
    ("its layers differ in shape", &["block_configs", "per_layer_config"]),
    ("its layers attend more than once", &["zero_expert_num", "total_ut_steps"]),
    ("its layers share their KV cache in pairs", &["use_cla"]),
    ("its KV cache is compressed or indexed in another way", &["compress_ratios", "sparse_attention_config"]),
    (OTHER_RECURRENCE, &["linear_attn_config", "linear_head_dim", "conv_L_cache"]),
];
const OTHER_RECURRENCE: &str = "its recurrent layers are of a kind that llmd does not know";

pub struct Architecture {
    pub hidden: u64,
    pub heads: u64,
    /// Of layers that see the whole context, and of the others.
    pub global: KvHeads,
    pub local: KvHeads,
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

#[derive(Clone, Copy)]
pub struct KvHeads {
    pub count: u64,
    pub key_size: u64,
    pub value_size: u64,
}

/// Multi-head latent attention.
pub struct Latent {
    pub rank: u64,
    pub rope: u64,
    /// vLLM caches the latent vector, and not the keys and values made from it.
    pub is_cached: bool,
}

pub struct Experts {
    pub count: u64,
    /// How many of them each token goes to.
    pub routed_to: u64,
    /// The hidden size, unless they work on a narrower projection of it.
    pub input: u64,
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
    /// Mamba's, as opposed to a gated delta net's.
    pub is_mamba: bool,
}

impl Architecture {
    pub fn read(config: &Config) -> Reading<Self> {
        refuse_uncounted(config)?;
        let hidden = config.required(&["hidden_size", "n_embd", "d_model", "n_embed"])?;
        let heads = config.required(&["num_attention_heads", "n_head", "n_heads"])?;
        let latent = config.size(&["kv_lora_rank"])?.map(|rank| {
            let rope = config.required(&["qk_rope_head_dim"])?;
            Ok(Latent { rank, rope, is_cached: !config.family.expands_latent })
        });
        let (latent, experts, state) =
            (latent.transpose()?, experts(config, hidden)?, state(config, hidden)?);
        let layers = layers::read(config, experts.is_some(), state.is_some())?;
        if layers.iter().any(|layer| layer.recurrent) && state.is_none() {
            return Err(Gap::Unknown(OTHER_RECURRENCE.into()));
        }
        if layers.iter().all(|layer| layer.attention.is_none() || layer.borrows_cache) {
            return Err(Gap::Unknown("none of its layers keeps a KV cache".into()));
        }
        let [global, local] = match &latent {
            Some(latent) => [latent_heads(config, latent, hidden, heads)?; 2],
            None => kv_heads(config, hidden, heads)?,
        };
        let rotary_share = config.number(&["partial_rotary_factor", "rotary_pct"])?;
        let rotary_share = rotary_share
            .or(config.get("rope_parameters")["partial_rotary_factor"].as_f64())
            .unwrap_or(1.0)
            .clamp(0.0, 1.0);
        let rotary_size = config.size(&["qk_rope_head_dim", "rotary_dim"])?;
        Ok(Self {
            hidden,
            heads,
            global,
            local,
            rotary_width: rotary_size.map_or(global.key_size as f64 * rotary_share, |size| size as f64),
            vocabulary: config.required(&["vocab_size", "padded_vocab_size"])?,
            mlp_width: if layers.iter().any(|layer| layer.has_mlp) { mlp_width(config, hidden)? } else { 0 },
            tied_embeddings: config.flag("tie_word_embeddings")?.unwrap_or(false),
            has_vision: config.get("vision_config").is_object(),
            layers,
            latent,
            experts,
            state,
        })
    }

    pub fn has_states(&self) -> bool {
        self.layers.iter().any(|layer| layer.recurrent)
    }

    pub fn kv_heads(&self, layer: &Layer) -> KvHeads {
        if layer.attention == Some(Attention::Full) { self.global } else { self.local }
    }
}

impl KvHeads {
    /// Past their number, more GPUs only hold copies.
    pub fn per_gpu(&self, tp: u64) -> u64 {
        (self.count / tp).max(1)
    }
}

fn refuse_uncounted(config: &Config) -> Reading<()> {
    let is_set = |key: &&str| match config.get(key) {
        Value::Object(entries) => !entries.is_empty(),
        value => !(value.is_null() || *value == false || *value == 0),
    };
    let reason = NOT_COUNTED.iter().find_map(|(reason, keys)| keys.iter().any(is_set).then_some(*reason));
    // In this list, 0 marks lightning attention and 1 the usual kind.
    let reason = reason.or(config.lists("attn_type_list", 0).then_some(OTHER_RECURRENCE));
    reason.map_or(Ok(()), |reason| Err(Gap::Unknown(reason.into())))
}

/// Of the global layers and the local ones.
fn kv_heads(config: &Config, hidden: u64, heads: u64) -> Reading<[KvHeads; 2]> {
    #[rustfmt::skip]
    let count_keys = [
        "n_head_kv", "num_kv_heads", "num_key_value_heads", "multi_query_group_num", "num_attention_groups",
        "kv_n_heads",
    ];
    let has_one =
        config.flag("multi_query")? == Some(true) && config.flag("new_decoder_architecture")? != Some(true);
    let count = match config.number(&count_keys)? {
        _ if has_one => 1,
        Some(_) => config.required(&count_keys)?,
        None => heads,
    };
    let size = config.size(&["head_dim", "attention_head_dim", "kv_channels"])?.unwrap_or(hidden / heads);
    if size == 0 {
        return Err(malformed(format_args!("{heads} heads do not fit a hidden size of {hidden}")));
    }
    let of_layers = |count_key: &[&str], size_key: &str, value_keys: &[&str]| {
        let count = config.size(count_key)?.unwrap_or(count);
        if !heads.is_multiple_of(count) {
            return Err(malformed(format_args!("{heads} attention heads cannot share {count} KV heads")));
        }
        let key_size = config.size(&[size_key])?.unwrap_or(size);
        Ok(KvHeads { count, key_size, value_size: config.size(value_keys)?.unwrap_or(key_size) })
    };
    // vLLM reads this count only where the keys serve as values too.
    let global_count: &[&str] =
        if config.flag("attention_k_eq_v")? == Some(true) { &["num_global_key_value_heads"] } else { &[] };
    Ok([
        of_layers(global_count, "global_head_dim", &["v_head_dim"])?,
        of_layers(&["swa_num_key_value_heads"], "swa_head_dim", &["swa_v_head_dim", "v_head_dim"])?,
    ])
}

fn latent_heads(config: &Config, latent: &Latent, hidden: u64, heads: u64) -> Reading<KvHeads> {
    let key_size = config.required(&["qk_nope_head_dim"])? + latent.rope;
    Ok(KvHeads {
        count: heads,
        key_size,
        value_size: config.size(&["v_head_dim"])?.unwrap_or(hidden / heads),
    })
}

fn mlp_width(config: &Config, hidden: u64) -> Reading<u64> {
    // Beside experts, the usual key may hold their width.
    let own = ["intermediate_size_mlp", "dense_intermediate_size", "shared_intermediate_size"];
    let keys = ["intermediate_size", "ffn_dim", "n_inner", "ffn_hidden_size"];
    let given = config.size(&own)?.or(config.size(&keys)?);
    given.or(config.family.mlp_ratio.map(|ratio| ratio * hidden)).map_or_else(|| config.required(&keys), Ok)
}

fn experts(config: &Config, hidden: u64) -> Reading<Option<Experts>> {
    let count = config.size(&["num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"])?;
    let Some(count) = count.filter(|count| *count > 1) else { return Ok(None) };
    let width = config.required(&["moe_intermediate_size", "intermediate_size", "ffn_hidden_size"])?;
    #[rustfmt::skip]
    let shared_width = config.size(&[
        "shared_expert_intermediate_size", "shared_intermediate_size", "moe_shared_expert_intermediate_size",
        "share_expert_dim",
    ])?;
    let shared_count = config.size(&[
        "n_shared_experts",
        "num_shared_experts",
        "num_shared_expert",
        "moe_num_shared_experts",
    ])?;
    let routing =
        ["num_experts_per_tok", "num_experts_per_token", "experts_per_token", "top_k_experts", "moe_k"];
    Ok(Some(Experts {
        count,
        routed_to: config.size(&routing)?.unwrap_or(VLLM.experts.usually_routed_to).min(count),
        input: config.size(&["moe_latent_size"])?.unwrap_or(hidden),
        width,
        shared_width: shared_width.unwrap_or(shared_count.unwrap_or(0).saturating_mul(width)),
    }))
}

fn state(config: &Config, hidden: u64) -> Reading<Option<State>> {
    let is_float32 = config.text(&["mamba_ssm_dtype", "mamba_ssm_cache_dtype"]) == Some("float32");
    let need = |keys: &[&str]| Ok(config.required(keys)? as f64);
    if let Some(kernel) = config.size(&["linear_conv_kernel_dim"])? {
        let key_size = need(&["linear_key_head_dim"])?;
        let inner = need(&["linear_num_value_heads"])? * need(&["linear_value_head_dim"])?;
        let convolved = 2.0 * need(&["linear_num_key_heads"])? * key_size + inner;
        return Ok(Some(State {
            inner,
            convolved,
            kernel,
            elements: inner * key_size,
            is_float32,
            is_mamba: false,
        }));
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
    Ok(Some(State { inner, convolved, kernel, elements: inner * size as f64, is_float32, is_mamba: true }))
}
