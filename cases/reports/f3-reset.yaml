about: Resetting Numba's context returns live and dropped arrays, and a thread can allocate afterwards.
source: numba-users list, "Best way to clean up GPU memory"
tags: [report]
allocators: [numba]
steps:
  - alloc: {name: live, size: 256 MiB}
  - alloc: {name: dropped, size: 256 MiB}
  - free: dropped
  - reset
  - expect: {device: 0}
  - threads:
      steps:
        - alloc: {name: a, size: 64 MiB}
        - touch: a
        - verify: a
        - free: a
  - trim
