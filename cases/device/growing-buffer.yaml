about: A buffer that is copied into ever larger ones keeps its data, and leaves none of the old ones behind.
steps:
  - alloc: {name: a, size: 1 MiB}
  - touch: a
  - alloc: {name: b, size: 5 MiB}
  - copy: {from: a, to: b}
  - free: a
  - alloc: {name: c, size: 25 MiB}
  - copy: {from: b, to: c}
  - free: b
  - verify: c
  - free: c
