about: A buffer that was never written comes back like any other.
steps:
  - alloc: {name: a, size: 256 MiB}
  - expect: {device: at least 256 MiB}
  - free: a
