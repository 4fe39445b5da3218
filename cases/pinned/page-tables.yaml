about: The device memory that maps a large pinned buffer comes back with it.
steps:
  - alloc: {name: a, size: 1 GiB, kind: pinned}
  - expect: {host: at least 1 GiB}
  - free: a
