about: A context reset returns buffers that were never freed, and the new context works.
steps:
  - alloc: {name: large, size: 256 MiB}
  - alloc: {name: small, size: 4096, count: 10}
  - touch: large
  - reset
  - expect: {device: 0}
  - alloc: {name: a, size: 16 MiB}
  - touch: a
  - verify: a
  - free: a
