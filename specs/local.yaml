# The simulator as a process on this machine: no cluster, GPU or network. Used when no spec is named.
method: local
model:
  name: llmd/simulated
harness:
  profile: quick
  tokenizer: none
