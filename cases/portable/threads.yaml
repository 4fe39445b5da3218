about: Buffers allocated on threads that have ended can be freed by another, and come back.
tags: [portable]
allocators: all
ends: [{only: [jax], steady: true}]
steps:
  - threads:
      count: 3
      steps:
        - alloc: {name: a, size: 64 MiB}
        - touch: a
  - verify: a
  - expect: {device: at least 192 MiB}
  - free: a
  - sync
  - trim
