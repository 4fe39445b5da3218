about: With preallocation off an array takes memory of its own, and with it on the memory is taken already.
source: https://github.com/jax-ml/jax/issues/19213
tags: [report]
allocators: [jax]
matrix:
  - {preallocate: "false", least: 256 MiB, most: 1 GiB}
  - {preallocate: "true", least: 0, most: 0}
env: {XLA_PYTHON_CLIENT_PREALLOCATE: $preallocate, XLA_PYTHON_CLIENT_MEM_FRACTION: "0.1"}
ends: steady
steps:
  - alloc: {name: a, size: 256 MiB}
  - expect: {device: $least to $most}
  - free: a
