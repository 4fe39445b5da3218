about: With the default threshold, a pool gives freed memory back at the next sync.
steps:
  - alloc: {name: a, size: 256 MiB, kind: pooled}
  - touch: a
  - expect: {device: at least 256 MiB, used: at least 256 MiB}
  - free: a
  - sync
  - expect: {used: 0, reserved: 0}
