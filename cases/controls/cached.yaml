about: Memory that a pool keeps until a trim is caught, and called a cache.
tags: [control]
should: cached
steps:
  - set: {threshold: max}
  - alloc: {name: a, size: 64 MiB, kind: pooled}
  - free: a
  - sync
