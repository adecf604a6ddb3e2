# Six seconds of light load: enough to see every figure, too little to judge a server by.
load:
  type: constant
  interval: 0
  stages:
    - { rate: 5, duration: 3 }
    - { rate: 20, duration: 3 }
api: { type: completion, streaming: true }
data:
  type: random
  input_distribution: { min: 32, max: 96, mean: 64, std_dev: 16 }
  output_distribution: { min: 8, max: 24, mean: 16, std_dev: 4 }
