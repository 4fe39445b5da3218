about: At a sync a pool keeps no more than its threshold, and a trim returns the rest.
steps:
  - set: {threshold: 100 MiB}
  - alloc: {name: a, size: 1 GiB, kind: pooled}
  - free: a
  - sync
  - expect: {reserved: at most 100 MiB}
  - trim
