# What a config.json leaves unsaid, by `model_type`. Source: the configuration and modelling classes of
# Hugging Face transformers and of vLLM. Weights counted from the config of an unlisted type get the wider margin.
#
#   defaults       keys that the config may omit
#   nested         further ones that it may omit as the `text_config` of a multimodal model
#   names          what its checkpoints call the modules, which quantisation configs go by
#   mlp_matrices   the MLP's size, in hidden size x width; by default 3 under SiLU or a GLU, else 2
#   mlp_ratio      the MLP's width in hidden sizes, where no key gives it
#   one_part_layers          a layer is attention, Mamba, an MLP or experts, and only that
#   mamba_beside_attention   every layer has both
#   expands_latent           vLLM caches whole keys and values, though the attention is latent
#   copied_vision            every GPU holds the whole vision tower
llama:
  nested: { hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32, num_attention_heads: 32,
            vocab_size: 32000, max_position_embeddings: 2048 }
llama4_text:
  defaults: { n_shared_experts: 1, no_rope_layer_interval: 4 }
  names: { mlp: feed_forward, shared_experts: shared_expert }

mistral:
  nested: { hidden_size: 4096, intermediate_size: 14336, num_hidden_layers: 32, num_attention_heads: 32,
            num_key_value_heads: 8, vocab_size: 32000, max_position_embeddings: 131072 }
ministral3: {}
mistral3: { copied_vision: true }
pixtral: { mlp_matrices: 3 }
mixtral: &sparse_block { names: { mlp: block_sparse_moe, up_proj: w3 } }
minimax_m2: *sparse_block
phimoe: *sparse_block

gemma: { mlp_matrices: 3, defaults: { tie_word_embeddings: true, head_dim: 256 } }
gemma2:
  mlp_matrices: 3
  no_float16: true
  defaults: { tie_word_embeddings: true, head_dim: 256, sliding_window: 4096, sliding_window_pattern: 2 }
gemma3_text:
  mlp_matrices: 3
  no_float16: true
  rope_keeps_limit: true
  defaults: { tie_word_embeddings: true, head_dim: 256, sliding_window: 4096, sliding_window_pattern: 6,
              vocab_size: 262208, max_position_embeddings: 131072 }
  nested: { hidden_size: 2304, intermediate_size: 9216, num_hidden_layers: 26, num_attention_heads: 8,
            num_key_value_heads: 4 }
gemma3n_text: { mlp_matrices: 3, defaults: { tie_word_embeddings: true } }
gemma4_text: { mlp_matrices: 3, defaults: { tie_word_embeddings: true, global_head_dim: 512 } }
gemma4_vision: { mlp_matrices: 3 }

qwen: { mlp_matrices: 1.5 }         # three, of half the stated width
qwen2: &qwen { defaults: { use_sliding_window: false }, names: { shared_experts: shared_expert } }
qwen2_moe: *qwen
qwen2_vl: *qwen
qwen2_5_vl: *qwen
qwen3: *qwen
qwen3_moe: *qwen
qwen3_vl_text: *qwen
qwen3_vl_moe_text: *qwen
qwen3_next:
  defaults: { full_attention_interval: 4, attn_output_gate: true }
  names: { shared_experts: shared_expert, in_proj: in_proj_qkvz }
qwen3_5_text: &qwen3_5
  defaults: { full_attention_interval: 4, attn_output_gate: true }
  names: { shared_experts: shared_expert, in_proj: in_proj_qkv }
qwen3_5_moe_text: *qwen3_5

deepseek_v2: {}
deepseek_v3: {}
deepseek_v32: {}
kimi_k2: {}
minicpm3: { expands_latent: true, defaults: { tie_word_embeddings: true } }

chatglm: {}
glm4: { no_float16: true }
glm4_moe: {}
glm4_moe_lite: {}
glm_moe_dsa: {}

falcon_h1: { mamba_beside_attention: true }
granitemoehybrid: { names: { linear_attn: mamba } }
jamba: { names: { linear_attn: mamba, mlp: feed_forward } }
nemotron_h:
  mlp_matrices: 2
  one_part_layers: true
  defaults: { mamba_ssm_cache_dtype: float32 }
  names: { self_attn: mixer, linear_attn: mixer, mlp: mixer }

cohere: &tied { defaults: { tie_word_embeddings: true } }
cohere2: { defaults: { tie_word_embeddings: true, sliding_window_pattern: 4 } }
dbrx: {}
ernie4_5: *tied
ernie4_5_moe: *tied
exaone4: {}
gpt_oss: {}
granite: {}
granitemoe: {}
olmo: {}
olmo2: {}
olmo3: {}
olmoe: {}
phi3: {}
seed_oss: {}
smollm3: *tied

phi: { mlp_matrices: 2 }
gpt_neox: { mlp_matrices: 2 }
gptj: { mlp_matrices: 2, mlp_ratio: 4 }
starcoder2: &tied_plain { mlp_matrices: 2, mlp_ratio: 4, defaults: { tie_word_embeddings: true } }
opt: *tied_plain
gpt2: *tied_plain
gpt_bigcode: *tied_plain
bloom: *tied_plain
falcon: *tied_plain
mpt: *tied_plain

# The usual towers, whose sizes a multimodal config may omit.
clip_vision_model: &base_tower { defaults: { hidden_size: 768, intermediate_size: 3072, num_hidden_layers: 12 } }
siglip_vision_model: *base_tower
