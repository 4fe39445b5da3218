about: Managed memory that has been to the device and back keeps its data, and comes back at the free.
steps:
  - alloc: {name: a, size: 128 MiB, kind: managed}
  - touch: a
  - prefetch: {name: a, to: host}
  - verify: a
  - free: a
