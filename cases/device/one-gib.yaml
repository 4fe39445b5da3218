about: A buffer of 1 GiB is written from end to end, and comes back.
steps:
  - alloc: {name: a, size: 1 GiB}
  - touch: a
  - expect: {device: at least 1 GiB}
  - free: a
