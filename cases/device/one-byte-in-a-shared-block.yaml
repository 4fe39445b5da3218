about: A one-byte buffer is released though its block stays in use, which only a pointer query can show.
setup:
  - alloc: {name: anchor, size: 4096}
steps:
  - alloc: {name: a, size: 1}
  - touch: a
  - free: a
