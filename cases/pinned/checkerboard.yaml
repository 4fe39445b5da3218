about: Holes between small pinned buffers are used again, and all comes back in the end.
steps:
  - alloc: {name: squares, size: 1 MiB, kind: pinned, count: 16}
  - mark: full
  - free: {name: squares, every: 2}
  - alloc: {name: refill, size: 1 MiB, kind: pinned, count: 8}
  - expect: {host: at most 0, since: full}
  - free: [refill, squares]
