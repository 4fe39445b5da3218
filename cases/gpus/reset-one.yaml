about: Resetting one GPU returns its memory, and leaves the data on the other alone.
steps:
  - alloc: {name: a, size: 64 MiB}
  - touch: a
  - mark: before
  - using:
      gpu: 1
      steps:
        - alloc: {name: b, size: 128 MiB}
        - reset
  - expect: {device: 0, since: before}
  - verify: a
  - free: a
