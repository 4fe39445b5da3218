about: With the `platform` allocator, JAX gives memory back at each delete.
source: https://github.com/jax-ml/jax/issues/39145
tags: [report]
allocators: [jax-platform]
steps:
  - repeat:
      times: 5
      steps:
        - alloc: {name: a, size: 256 MiB}
        - expect: {device: at least 256 MiB}
        - free: a
        - expect: {device: 0}
