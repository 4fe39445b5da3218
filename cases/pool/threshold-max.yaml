about: With no threshold a pool keeps everything through a sync, and a trim returns it all.
steps:
  - set: {threshold: max}
  - alloc: {name: a, size: 512 MiB, kind: pooled}
  - free: a
  - sync
  - expect: {used: 0, reserved: at least 512 MiB}
  - trim: pooled
  - expect: {reserved: 0}
