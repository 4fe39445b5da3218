about: A buffer outlives its destroyed pool, and the memory comes back when it is freed.
steps:
  - create: {name: p, kind: pool}
  - alloc: {name: a, size: 64 MiB, kind: pooled, pool: p}
  - touch: a
  - destroy: p
  - verify: a
  - free: a
  - sync
