about: A trim that is told to keep some memory keeps at least that, and returns the rest.
steps:
  - set: {threshold: max}
  - alloc: {name: a, size: 512 MiB, kind: pooled}
  - free: a
  - sync
  - trim: {keep: 128 MiB}
  - expect: {reserved: 128 MiB to 256 MiB}
  - trim: {keep: 0}
