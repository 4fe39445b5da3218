about: Waiting for an event that follows a free is enough for the pool to give the memory back.
steps:
  - create: {name: s, kind: stream}
  - create: {name: done, kind: event}
  - alloc: {name: a, size: 64 MiB, kind: pooled, stream: s}
  - free: a
  - record: {event: done, stream: s}
  - sync: done
  - expect: {device: 0}
  - destroy: [done, s]
