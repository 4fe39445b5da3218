about: A pool grown for one byte, or just past a chunk, shrinks to nothing again; the snapshot shows the chunks.
steps:
  - alloc: {name: a, size: 1, kind: pooled}
  - free: a
  - sync
  - expect: {device: 0}
  - alloc: {name: a, size: 33 MiB, kind: pooled}
  - expect: {reserved: at least 33 MiB}
  - free: a
  - sync
