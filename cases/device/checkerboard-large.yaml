about: Every other large buffer comes back at once, without waiting for its neighbours.
steps:
  - alloc: {name: squares, size: 4 MiB, count: 64}
  - mark: full
  - free: {name: squares, every: 2}
  - expect: {device: at most -128 MiB, since: full}
  - free: squares
