about: Trimming one pool returns its memory and not another's.
steps:
  - create: {name: p, kind: pool}
  - create: {name: q, kind: pool}
  - set: {threshold: max, pool: p}
  - set: {threshold: max, pool: q}
  - alloc: {name: a, size: 256 MiB, kind: pooled, pool: p}
  - alloc: {name: b, size: 64 MiB, kind: pooled, pool: q}
  - free: [a, b]
  - sync
  - trim: {pool: p}
  - expect: {device: 64 MiB to 128 MiB}
  - destroy: [p, q]
