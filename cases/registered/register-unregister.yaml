about: Registered memory, which no counter sees, is released by the driver's own word.
steps:
  - alloc: {name: a, size: 64 MiB, kind: registered}
  - touch: a
  - free: a
