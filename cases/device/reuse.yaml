about: A freed buffer comes back, and the next one of its size takes no more.
steps:
  - alloc: {name: a, size: 64 MiB}
  - touch: a
  - mark: first
  - free: a
  - alloc: {name: b, size: 64 MiB}
  - expect: {device: 0, since: first}
  - free: b
