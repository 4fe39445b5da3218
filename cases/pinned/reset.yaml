about: A context reset returns pinned memory too.
steps:
  - alloc: {name: a, size: 64 MiB, kind: pinned}
  - expect: {host: at least 64 MiB}
  - reset
