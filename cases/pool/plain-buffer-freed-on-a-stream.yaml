about: A plain device buffer can be freed through the stream-ordered call, and is back after a sync.
steps:
  - alloc: {name: a, size: 64 MiB}
  - touch: a
  - free: {name: a, as: pooled}
  - sync
