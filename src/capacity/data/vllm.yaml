# How vLLM spends GPU memory. Sizes are GiB per GPU. A map keyed by numbers changes with the release:
# `17: x` holds from 0.17 until the next key.
#
# "source": read in vLLM 0.19.0 and 0.36.0, with changes bracketed on the releases between.
# "fitted": to start-up logs on H100, in llm-d-incubation/llm-d-planner (accuracy/results) and
# llm-d/llm-d-benchmark (config_explorer/empirical-vllm-memory-results.md).

assumed_release: 33                 # that of the default image
measured: { gpu: H100, releases: [15, 19] }
margin: { measured: 0.5, elsewhere: 2.0 }       # our judgement: closer than this is `tight`

# Defaults (source).
utilization: { 0: 0.90, 20: 0.92 }
block_size: { 0: 16, 34: 64 }
large_gpu_gib: 70
batch: { small: { sequences: 256, tokens: 2048 }, large: { sequences: 1024, tokens: 8192 } }
huge_gpu: { gib: 160, from: 31, tokens: 16384 }

# Behaviour (source).
logs_concurrency_from: 21           # the logged tokens become concurrency x length
batches_in_flight: { 0: 1, 26: 2 }
frees_chunks_from: 14               # before, a chunked layer keeps every token
caches_aligned_states_from: 28      # hybrids cache prefixes by default, in two states; before, Mamba in one a block
recuts_expert_blocks_from: 31       # a slice of an FP8 expert need no longer be whole blocks
unscaled_yarn_from: 31
needs_a_block_per_sequence_from: 20 # to capture a hybrid's CUDA graphs
new_runner_from: { dense: 25, others: 29 }      # others have experts or recurrent layers
# The pool is sized from what is free after warm-up, less a reserve. NIXL allows that only with an IMEX channel, which is rare.
warm_up_sizing:
  from: 34
  utilization: 1.0
  least_reserve: 1.0
  reserve_of_peak: 0.75
  not_with: [NixlConnector, NixlPullConnector, NixlPushConnector, LMCacheMPConnector]

# The hybrid cache manager (source, each release).
hybrid:
  may_be_forced_from: 13            # with --no-disable-hybrid-kv-cache-manager
  allows_events_from: 20
  asks_the_connector_from: 22       # before, any connector turns it off unless it is forced
  connectors:                       # the first release in which the class has `SupportsHMA`; null if none does
    NixlConnector: 18
    NixlPullConnector: 24
    NixlPushConnector: 24
    SimpleCPUOffloadConnector: 19
    MooncakeConnector: 20
    MooncakeStoreConnector: 22
    MooncakePullConnector: 36
    MultiConnector: 21              # if all of its children have it too
    OffloadingConnector: 21
    DecodeBenchConnector: 21
    PrefillBenchConnector: 21
    ExampleHiddenStatesConnector: 22
    MoRIIOConnector: 30
    HiSparseConnector: 30
    UMBPStoreConnector: 33
    LMCacheMPConnector: 36
    FlexKVConnectorV1: 36
    LMCacheConnectorV1: null
    HF3FSKVConnector: null
    P2pNcclConnector: null
    SharedStorageConnector: null
    ExampleConnector: null

# The fused kernel for experts (source).
experts:
  most_tokens: { 0: 32768, 12: 16384, 18: null }        # at once
  keeps_workspace_from: 13
  gathering_backends: [allgather_reducescatter, naive]  # the defaults, which give each rank the tokens of all
  usually_routed_to: 8                                  # for a config that does not say

# Peak activation (fitted). The sampler's: bytes x sequences x vocabulary + hidden states + base.
sampler_bytes: { 0: 38, 17: 14 }
sampler_base: { 0: 0.04, 17: 0.12 }
extra_activation: { vision: 0.25, float32: 0.3, last_stage: 0.12, other_stage: 0.2 }

# Memory outside PyTorch (fitted), by the parallelism in use.
# Through 0.10 it includes NCCL's buffers, and is fitted to one log each: TP 2 on H200 and TP 4 on H100.
non_torch:
  0: { single: 0.13, pipeline: 0.07, pair: 1.38, wider: 2.43 }
  11: { single: 0.13, pipeline: 0.07, pair: 0.55, wider: 0.55 }
  18: { single: 0.25, pipeline: 0.07, pair: 2.07, wider: 2.15 }
# CUDA graphs, in the releases that take them out of the budget (typical logged sizes).
graphs: { old_runner: { 0: 0, 20: 0.9 }, new_runner: { 0: 0, 29: 0.3 } }
# Taken before vLLM looks at what is free (logged on idle GPUs: an H100, and a card of 24 GB for `parallel_small`).
used_at_start: { single: 0.51, parallel: 1.53, parallel_small: 0.64, counts_nccl_from: 11 }

# MXFP4 kernels round each GPU's slice of an expert up to these (fitted).
mxfp4_slice_multiple: { 0: 64, 17: 128 }
mxfp4_hidden_multiple: 256
# On an H100, 0.95 left too little outside the budget for the graphs and the sampler's warm-up.
mxfp4_safe_utilization: 0.90
mxfp4_graphs: 1.85
