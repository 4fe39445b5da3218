about: What a matmul sets up is paid once, and further ones add nothing.
allocators: [torch, torch-expandable, torch-async, cupy, cupy-async, jax, jax-platform]
ends: steady
steps:
  - launch: matmul
  - sync
  - trim
