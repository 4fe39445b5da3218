about: Sizes on both sides of the alignment and of the largest shared size each come back in full.
steps:
  - alloc: {name: a, size: 511}
  - free: a
  - alloc: {name: a, size: 512}
  - free: a
  - alloc: {name: a, size: 513}
  - free: a
  - expect: {device: 0}
  - alloc: {name: a, size: 1048575}
  - free: a
  - alloc: {name: a, size: 1 MiB}
  - free: a
  - alloc: {name: a, size: 1048577}
  - free: a
