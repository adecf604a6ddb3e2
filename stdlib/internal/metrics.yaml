# The metrics of servers that have no engine file: llama.cpp and Dynamo. They are tried after the engines' own.
running: [requests_processing]
waiting: [requests_deferred]
kv_cache_usage: [kv_cache_usage_ratio]
requests:
  - dynamo_frontend_requests_total
  - dynamo_component_requests_total{dynamo_endpoint="generate"}
# llama.cpp's count leaves out what it had cached.
input_tokens: [dynamo_frontend_input_sequence_tokens_sum]
output_tokens: [tokens_predicted_total, dynamo_frontend_output_tokens_total]
started: [process_start_time_seconds]
