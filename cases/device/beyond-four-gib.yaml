about: A size that does not fit in 32 bits is neither cut short nor kept.
tags: [large]
requires: {free: 10 GiB}
steps:
  - alloc: {name: a, size: 4100 MiB}
  - touch: a
  - expect: {device: at least 4100 MiB}
  - free: a
