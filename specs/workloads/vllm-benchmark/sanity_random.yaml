# Twenty short completions, two at a time: enough to see that the stack and the tool work together.
dataset-name: random
random-input-len: 128
random-output-len: 32
ignore-eos: true
num-prompts: 20
max-concurrency: 2
