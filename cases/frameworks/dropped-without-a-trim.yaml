about: An array that is dropped with no trim after it is caught, and called a cache.
tags: [control]
allocators: [torch, torch-expandable, torch-async, cupy, numba, cudarc]
should: cached
steps:
  - alloc: {name: a, size: 64 MiB}
  - touch: a
  - free: a
