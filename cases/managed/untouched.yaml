about: Managed memory that is never touched is released.
steps:
  - alloc: {name: a, size: 256 MiB, kind: managed}
  - free: a
