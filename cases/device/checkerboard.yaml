about: Holes left by every other small buffer are used again, and all comes back in the end.
steps:
  - alloc: {name: squares, size: 1 MiB, count: 256}
  - mark: full
  - free: {name: squares, every: 2}
  - alloc: {name: refill, size: 1 MiB, count: 128}
  - expect: {device: at most 0, since: full}
  - free: [squares, refill]
