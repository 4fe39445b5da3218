about: A pool of one's own gives back what is freed, and leaves nothing when it is destroyed.
steps:
  - create: {name: p, kind: pool}
  - alloc: {name: a, size: 128 MiB, kind: pooled, pool: p}
  - touch: a
  - expect: {device: at least 128 MiB}
  - free: a
  - sync
  - expect: {device: 0}
  - destroy: p
