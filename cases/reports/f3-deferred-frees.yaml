about: Numba holds a dropped array, no more after each of thirty, and gives it all back when its queue is cleared.
source: numba-users list, "Best way to clean up GPU memory"
tags: [report]
allocators: [numba]
steps:
  - alloc: {name: a, size: 64 MiB}
  - free: a
  - expect: {device: at least 64 MiB}
  - repeat:
      times: 30
      steps:
        - alloc: {name: a, size: 64 MiB}
        - free: a
        - expect: {device: at most 11*64 MiB}
  - trim
