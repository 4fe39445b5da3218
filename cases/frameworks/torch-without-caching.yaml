about: With its cache switched off, PyTorch gives memory back at the free.
allocators: [torch]
env: {PYTORCH_NO_CUDA_MEMORY_CACHING: "1"}
steps:
  - alloc: {name: a, size: 64 MiB}
  - expect: {device: at least 64 MiB}
  - free: a
