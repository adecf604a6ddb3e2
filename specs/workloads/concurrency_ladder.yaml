# Four times the streams at each step, to find where throughput stops growing and latency starts to.
load:
  type: concurrent
  stages:
    - { concurrency_level: 1, num_requests: 16 }
    - { concurrency_level: 4, num_requests: 48 }
    - { concurrency_level: 16, num_requests: 160 }
    - { concurrency_level: 64, num_requests: 512 }
    - { concurrency_level: 256, num_requests: 1536 }
api: { type: completion, streaming: true }
data:
  type: random
  input_distribution: { type: fixed, mean: 512 }
  output_distribution: { type: fixed, mean: 128 }
