about: A buffer allocated on a stream of its own comes back.
tags: [portable]
allocators: all
setup:
  - create: {name: s, kind: stream}
steps:
  - alloc: {name: a, size: 64 MiB, stream: s}
  - touch: a
  - expect: {device: at least 64 MiB}
  - free: a
  - sync
  - trim
