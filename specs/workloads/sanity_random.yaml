# One request a second for half a minute: does the stack answer, and how fast when it is idle?
load:
  type: constant
  request_timeout: 30
  stages:
    - { rate: 1, duration: 30 }
api: { type: completion, streaming: true }
data:
  type: random
  input_distribution: { min: 256, max: 512, mean: 384, std_dev: 10 }
  output_distribution: { min: 10, max: 100, mean: 50, std_dev: 10 }
