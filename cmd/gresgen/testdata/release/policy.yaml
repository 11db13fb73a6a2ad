expect: 4
skip-unavailable: true
allow-empty: true
create-devices: false
exclude: ["name:L4"]
include: ["0000:65:00.0"]
fence: hidden
type-style: short
type: ["name:A40=big{{.MemoryGiB}}"]
type-order: [l4]
gpu-flags: [nvidia_gpu_env, opencl_env]
socket-model: numa
no-cores: false
all-cores: true
no-links: false
mps: 4G
mps-sharing: all
untyped-shares: true
attr: {vram: memory, tier: 3}
slurm-version: "24.11"
overrides:
  - nodes: interleaved
    node-name: gpu[01-04]
