about: A free that is still queued when its stream is destroyed is not lost.
steps:
  - set: {threshold: max}
  - create: {name: s, kind: stream}
  - alloc: {name: a, size: 64 MiB, kind: pooled, stream: s}
  - free: a
  - destroy: s
  - sync
  - trim
