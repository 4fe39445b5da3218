about: Pinned memory is back by the time of a free, a sync and a trim; the snapshot shows the rounding.
tags: [portable]
allocators: all
steps:
  - alloc: {name: a, size: 129 MiB, kind: pinned}
  - touch: a
  - verify: a
  - expect: {host: at least 129 MiB}
  - free: a
  - sync
  - trim
