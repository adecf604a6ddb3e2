# A dozen short requests, for a server on a CPU.
load:
  type: concurrent
  stages:
    - { concurrency_level: 1, num_requests: 4 }
    - { concurrency_level: 4, num_requests: 8 }
api: { type: completion, streaming: true }
data:
  type: random
  input_distribution: { min: 32, max: 32, mean: 32, std_dev: 0 }
  output_distribution: { min: 16, max: 16, mean: 16, std_dev: 0 }
