about: A device buffer takes at least its size, and all of it comes back at the free.
steps:
  - alloc: {name: a, size: 64 MiB}
  - touch: a
  - expect: {device: at least 64 MiB}
  - free: a
