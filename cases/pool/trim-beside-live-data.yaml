about: A trim returns freed memory, and leaves a live buffer and its data alone.
steps:
  - set: {threshold: max}
  - alloc: {name: live, size: 64 MiB, kind: pooled}
  - alloc: {name: gone, size: 256 MiB, kind: pooled}
  - touch: live
  - free: gone
  - sync
  - trim
  - expect: {reserved: 64 MiB to 128 MiB}
  - verify: live
  - free: live
  - sync
  - trim
