# vLLM on one GPU under OME, measured by genai-bench. With `-l llmd`, llmd's own load is sent instead.
method: ome
model:
  name: Qwen/Qwen3-0.6B
  maxModelLen: 8192
  maxNumSeq: 64
harness:
  name: genai-bench
