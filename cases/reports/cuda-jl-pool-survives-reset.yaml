about: Pooled memory survives a context reset, unlike plain memory, and can be freed afterwards.
source: https://github.com/JuliaGPU/CUDA.jl/issues/1579
tags: [report]
allocators: [driver, runtime]
steps:
  - alloc: {name: pooled, size: 256 MiB, kind: pooled}
  - alloc: {name: plain, size: 1 GiB}
  - sync
  - reset
  - expect: {device: 256 MiB to 512 MiB}
  - free: pooled
  - sync
