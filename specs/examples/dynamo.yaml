# NVIDIA Dynamo with one prefill and one decode worker, on two GPUs. Without `prefill` it is aggregated.
method: dynamo
model:
  name: Qwen/Qwen3-0.6B
  maxModelLen: 8192
decode:
  replicas: 1
prefill:
  enabled: true
  replicas: 1
