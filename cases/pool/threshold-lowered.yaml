about: Lowering the threshold makes the next sync return what the pool had kept.
steps:
  - set: {threshold: max}
  - alloc: {name: a, size: 256 MiB, kind: pooled}
  - free: a
  - sync
  - set: {threshold: 0}
  - alloc: {name: b, size: 1 MiB, kind: pooled}
  - free: b
  - sync
