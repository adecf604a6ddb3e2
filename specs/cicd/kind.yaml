# A cluster with no GPU, such as kind. The server is llm-d's simulator, so the figures are not a model's.
# Without its dummy tokenizer, it wants a tokenizer service for any model that it finds on the Hub.
method: standalone
model:
  name: facebook/opt-125m
  maxModelLen: 4096
accelerator:
  count: 0
common:
  image:
    repository: ghcr.io/llm-d/llm-d-inference-sim
    tag: v0.10.2
  resources: &small
    limits: { cpu: "1", memory: 512Mi }
    requests: { cpu: 100m, memory: 128Mi }
  shm: { size: 64Mi }
decode:
  vllm:
    modelCommand: imageDefault
    args: [--max-model-len, $(VLLM_MAX_MODEL_LEN), --force-dummy-tokenizer]
router:
  epp: { resources: *small }
  proxy: { resources: *small }
gateway: { resources: *small }
standalone:
  vllm:
    modelCommand: imageDefault
    args: [--model, $(MODEL_NAME), --port, $(VLLM_INFERENCE_PORT), --max-model-len, $(VLLM_MAX_MODEL_LEN),
           --force-dummy-tokenizer]
harness:
  resources: { cpu: 500m, memory: 512Mi }
