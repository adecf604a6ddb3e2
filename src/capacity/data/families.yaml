# What a config.json leaves unsaid, by `model_type`. Source: the configuration and modelling classes of
# Hugging Face transformers, and vLLM's list of types that refuse float16.
#
#   defaults   keys that the config may omit
#   nested     further ones that it may omit as the `text_config` of a multimodal model
#   gated      the MLP has three matrices; by default, when the activation is SiLU
#   mlp_ratio  the MLP's width in hidden sizes, where no key gives it
#   copied_vision   every GPU holds the whole vision tower
llama:
  defaults: { hidden_act: silu }
  nested: { hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32, num_attention_heads: 32,
            vocab_size: 32000, max_position_embeddings: 2048 }
mistral:
  defaults: { hidden_act: silu }
  nested: { hidden_size: 4096, intermediate_size: 14336, num_hidden_layers: 32, num_attention_heads: 32,
            num_key_value_heads: 8, vocab_size: 32000, max_position_embeddings: 131072 }
mistral3: { copied_vision: true }
llama4_text: { gated: true, defaults: { n_shared_experts: 1 } }
gemma: { gated: true, defaults: { tie_word_embeddings: true, head_dim: 256 } }
gemma2:
  gated: true
  no_float16: true
  defaults: { tie_word_embeddings: true, head_dim: 256, sliding_window: 4096, sliding_window_pattern: 2 }
gemma3_text:
  gated: true
  no_float16: true
  rope_keeps_limit: true
  defaults: { tie_word_embeddings: true, head_dim: 256, sliding_window: 4096, sliding_window_pattern: 6,
              vocab_size: 262208, max_position_embeddings: 131072 }
  nested: { hidden_size: 2304, intermediate_size: 9216, num_hidden_layers: 26, num_attention_heads: 8,
            num_key_value_heads: 4 }
glm4: { gated: true, no_float16: true }
chatglm: { gated: true }
cohere: { gated: true, defaults: { tie_word_embeddings: true } }
cohere2: { gated: true, defaults: { tie_word_embeddings: true, sliding_window_pattern: 4 } }
qwen2: { gated: true }
qwen2_moe: { gated: true }
qwen3: { gated: true }
qwen3_moe: { gated: true }
qwen3_next: { gated: true, defaults: { full_attention_interval: 4, attn_output_gate: true } }
deepseek_v2: { gated: true }
deepseek_v3: { gated: true }
gpt_oss: { gated: true }
granite: { gated: true }
mixtral: { gated: true }
phi3: { gated: true }
phi: { gated: false }
nemotron_h: { gated: false }
starcoder2: { gated: false, defaults: { tie_word_embeddings: true } }
opt: { gated: false, defaults: { tie_word_embeddings: true } }
gpt_neox: { gated: false }
gpt2: { gated: false, mlp_ratio: 4, defaults: { tie_word_embeddings: true } }
gpt_bigcode: { gated: false, mlp_ratio: 4, defaults: { tie_word_embeddings: true } }
gptj: { gated: false, mlp_ratio: 4 }
bloom: { gated: false, mlp_ratio: 4, defaults: { tie_word_embeddings: true } }
falcon: { gated: false, mlp_ratio: 4, defaults: { tie_word_embeddings: true } }
