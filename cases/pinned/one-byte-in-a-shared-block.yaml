about: A one-byte pinned buffer is released though its block stays in use.
setup:
  - alloc: {name: anchor, size: 4096, kind: pinned}
steps:
  - alloc: {name: a, size: 1, kind: pinned}
  - touch: a
  - free: a
