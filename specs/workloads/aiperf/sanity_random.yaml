# Twenty short completions, two at a time: enough to see that the stack and the tool work together.
endpoint-type: completions
streaming: true
isl: 128
osl: 32
extra-inputs: ignore_eos:true
use-server-token-count: true
request-count: 20
concurrency: 2
no-gpu-telemetry: true
no-server-metrics: true
