about: Memory freed on a stream serves the next allocation on that stream, with no sync between.
steps:
  - create: {name: s, kind: stream}
  - alloc: {name: a, size: 128 MiB, kind: pooled, stream: s}
  - mark: first
  - free: a
  - alloc: {name: b, size: 128 MiB, kind: pooled, stream: s}
  - expect: {reserved: 0, since: first}
  - free: b
  - sync: s
  - destroy: s
