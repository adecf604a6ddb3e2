# How vLLM spends GPU memory. Sizes are GiB per GPU. A map keyed by numbers changes with the release:
# `17: x` holds from 0.17 until the next key.
#
# "source": read in vLLM 0.19.0 and 0.36.0, with changes bracketed on the releases between.
# "fitted": to start-up logs on H100, in llm-d-incubation/llm-d-planner (accuracy/results) and
# llm-d/llm-d-benchmark (config_explorer/empirical-vllm-memory-results.md).

assumed_release: 26                 # that of the default image
measured: { gpu: H100, releases: [15, 19] }
margin: { measured: 0.5, elsewhere: 2.0 }       # our judgement: closer than this is `tight`

# Defaults (source).
utilization: { 0: 0.90, 20: 0.92, 34: 1.0 }
block_size: { 0: 16, 34: 64 }
large_gpu_gib: 70
batch: { small: { sequences: 256, tokens: 2048 }, large: { sequences: 1024, tokens: 8192 } }
huge_gpu: { gib: 160, from: 31, tokens: 16384 }

# Behaviour (source).
logs_concurrency_from: 21           # the logged tokens become concurrency x length
batches_in_flight: { 0: 1, 26: 2 }
connector_keeps_windows_from: 26
frees_chunks_from: 14               # before, a chunked layer keeps every token
caches_aligned_states_from: 28      # hybrids cache prefixes by default, in two states; before, Mamba in one a block
recuts_expert_blocks_from: 31       # a slice of an FP8 expert need no longer be whole blocks
unscaled_yarn_from: 31
measures_after_warm_up_from: 34
warm_up_reserve: { least: 1.0, of_peak: 0.75 }

# Peak activation (fitted). The sampler's: bytes x sequences x vocabulary + hidden states + base.
sampler_bytes: { 0: 38, 17: 14 }
sampler_base: { 0: 0.04, 17: 0.12 }
extra_activation: { experts: 0.45, vision: 0.25, float32: 0.3, last_stage: 0.12, other_stage: 0.2 }

# Memory outside PyTorch (fitted), by the parallelism in use.
non_torch:
  0: { single: 0.13, pipeline: 0.07, pair: 0.55, wider: 0.55 }
  18: { single: 0.25, pipeline: 0.07, pair: 2.07, wider: 2.15 }
# CUDA graphs, in the releases that take them out of the budget (typical logged sizes).
graphs: { 0: 0, 20: 0.9, 26: 0, 31: 0.3 }
# Taken before vLLM looks at what is free (logged on an idle H100).
used_at_start: { single: 0.51, parallel: 1.53 }

# MXFP4 kernels round each GPU's slice of an expert up to these (fitted).
mxfp4_slice_multiple: { 0: 64, 17: 128 }
mxfp4_hidden_multiple: 256
mxfp4_safe_utilization: 0.90        # 0.95 ran out of memory in warm-up
