# What vLLM calls each metric that llmd follows. Where a page has several of the names, the first counts.
# A name may leave out the prefix before its colon, and may ask for one label's value.
running: [num_requests_running]
waiting: [num_requests_waiting]
kv_cache_usage: [kv_cache_usage_perc, gpu_cache_usage_perc]
prefix_queries: [prefix_cache_queries_total, gpu_prefix_cache_queries_total]
prefix_hits: [prefix_cache_hits_total, gpu_prefix_cache_hits_total]
preemptions: [num_preemptions_total]
requests: [request_success_total]
input_tokens: ["vllm:prompt_tokens_total"]
output_tokens: [generation_tokens_total]
transferred_tokens: ['prompt_tokens_by_source_total{source="external_kv_transfer"}']
