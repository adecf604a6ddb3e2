# Twenty short chats, two at a time: enough to see that the stack and the tool work together.
endpoint-type: chat
streaming: true
synthetic-input-tokens-mean: 128
synthetic-input-tokens-stddev: 0
output-tokens-mean: 32
output-tokens-stddev: 0
extra-inputs: ["ignore_eos:true"]
request-count: 20
concurrency: 2
