about: A buffer is back by the time of a free, a sync and a trim; the snapshot shows which of them does it.
tags: [portable]
allocators: all
# JAX's default allocator keeps what it has taken.
ends: [{only: [jax], steady: true}]
steps:
  - alloc: {name: a, size: 256 MiB}
  - touch: a
  - expect: {device: at least 256 MiB}
  - free: a
  - sync
  - trim
