about: A context reset unregisters memory.
steps:
  - alloc: {name: a, size: 16 MiB, kind: registered}
  - reset
