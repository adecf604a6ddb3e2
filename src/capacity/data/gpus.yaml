# `gib` is the total that CUDA reports, which vLLM's budget starts from. It is below both the advertised
# size and what nvidia-smi shows, and moves by up to 0.2 with the driver; these are the low ends.
# Source: the totals in published vLLM and PyTorch logs. B200's card was identified indirectly.
#
# `labels` are values of cloud.google.com/gke-accelerator and nvidia.com/gpu.product, and other spellings.
# `small_batches`: vLLM gives this GPU the batch limits of a small one, whatever its memory.
- { name: T4, gib: 14.56, no_bfloat16: true, labels: [nvidia-tesla-t4, Tesla-T4] }
- { name: L4, gib: 22.03, labels: [nvidia-l4] }
- { name: A10G, gib: 22.06, labels: [NVIDIA-A10G] }
- { name: A100-40GB, gib: 39.49, labels: [nvidia-tesla-a100, NVIDIA-A100-SXM4-40GB, NVIDIA-A100-PCIE-40GB] }
- { name: L40S, gib: 44.39, labels: [NVIDIA-L40S] }
- { name: A100-80GB, gib: 79.25, small_batches: true, labels: [NVIDIA-A100-SXM4-80GB, NVIDIA-A100-80GB-PCIe] }
- { name: H100, gib: 79.19, labels: [nvidia-h100-80gb, nvidia-h100-mega-80gb, NVIDIA-H100-80GB-HBM3] }
- { name: H100-PCIe, gib: 79.19, labels: [] }
- { name: H100-NVL, gib: 93.02, labels: [] }
- { name: RTX-PRO-6000, gib: 94.97, labels: [NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition] }
- { name: H200, gib: 139.81, labels: [nvidia-h200-141gb] }
- { name: B200, gib: 178.35, labels: [] }
- { name: MI300X, gib: 191.98, labels: [AMD_Instinct_MI300X, AMD_Instinct_MI300X_OAM] }
