about: Managed memory that has been on the device is back by the time of a free, a sync and a trim.
tags: [portable]
allocators: all
steps:
  - alloc: {name: a, size: 256 MiB, kind: managed}
  - touch: a
  - expect: {device: at least 256 MiB}
  - verify: a
  - free: a
  - sync
  - trim
