# A real model on this machine's CPU: `llama-server` from the PATH, serving SmolLM2-135M-Instruct.
#
#   llmd scripts/nightly.rhai --spec llama-cpp --set extra.gguf=/path/to/model.gguf
method: local
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
extra:
  gguf: model.gguf
  threads: 1    # more threads than idle cores make llama.cpp many times slower
local:
  command: [llama-server, --model, "${extra.gguf}", --alias, "${model.name}", --host, 127.0.0.1,
            --port, "{port}", --ctx-size, "8192", --parallel, "4", --threads, "${extra.threads}", --metrics]
harness:
  profile: light
