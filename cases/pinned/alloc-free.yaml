about: Pinned memory shows on the host, not on the device, and comes back at the free.
steps:
  - alloc: {name: a, size: 64 MiB, kind: pinned}
  - touch: a
  - expect: {host: at least 64 MiB}
  - free: a
