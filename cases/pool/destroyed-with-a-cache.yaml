about: Destroying a pool returns what it had cached.
steps:
  - create: {name: p, kind: pool}
  - set: {threshold: max, pool: p}
  - alloc: {name: a, size: 256 MiB, kind: pooled, pool: p}
  - free: a
  - sync
  - expect: {device: at least 256 MiB}
  - destroy: p
