about: With a queue of length 0, Numba gives memory back at the free.
allocators: [numba]
env: {NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT: "0"}
steps:
  - alloc: {name: a, size: 64 MiB}
  - expect: {device: at least 64 MiB}
  - free: a
