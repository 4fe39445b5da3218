about: Managed memory that a kernel has touched is on the device, and comes back at the free.
steps:
  - alloc: {name: a, size: 256 MiB, kind: managed}
  - touch: a
  - expect: {device: at least 256 MiB}
  - free: a
