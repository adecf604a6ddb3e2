# What vLLM calls each metric that llmd follows. Where a page has several of the names, the first counts.
# A name may leave out the prefix before its colon, and may ask for one label's value.
# After a dot, it names the label that holds the number.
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
cache_tokens: [cache_config_info.kv_cache_size_tokens]
cache_blocks: [cache_config_info.num_gpu_blocks]
block_size: [cache_config_info.block_size]
drafts: [spec_decode_num_drafts_total]
draft_tokens: [spec_decode_num_draft_tokens_total]
accepted_tokens: [spec_decode_num_accepted_tokens_total]
