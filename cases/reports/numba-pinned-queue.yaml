about: Ten dropped pinned arrays are all held, and the eleventh returns them.
source: https://github.com/numba/numba/issues/9507
tags: [report]
allocators: [numba]
steps:
  - alloc: {name: ten, size: 32 MiB, kind: pinned, count: 10}
  - free: ten
  - expect: {host: at least 320 MiB}
  - alloc: {name: eleventh, size: 32 MiB, kind: pinned}
  - free: eleventh
