# What TensorRT-LLM calls each metric that llmd follows. The counters need its option return_perf_metrics, and the
# gauges enable_iter_perf_stats too.
known_by: trtllm_model_config_info
running: [trtllm_num_requests_running]
waiting: [trtllm_num_requests_waiting]
kv_cache_usage: [trtllm_kv_cache_utilization]
prefix_queries: [trtllm_prompt_tokens_total]
prefix_hits: [trtllm_prompt_cached_tokens_total]
requests: [trtllm_request_success_total]
input_tokens: [trtllm_prompt_tokens_total]
output_tokens: [trtllm_generation_tokens_total]
cache_blocks: [trtllm_kv_cache_max_blocks]
block_size: [trtllm_kv_cache_tokens_per_block]
