# Twenty short completions, two a second: enough to see that the stack and the tool work together.
spec:
  backend: { request_format: /v1/completions }
  profile: { kind: constant, rate: 2 }
  constraints:
    - { kind: max_requests, count: 20 }
  data:
    - { kind: synthetic_text, prompt_tokens: 128, output_tokens: 32 }
