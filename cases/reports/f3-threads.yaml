about: Arrays dropped on threads that have ended are held, and one trim from the main thread returns them.
source: numba-users list, "Best way to clean up GPU memory"
tags: [report]
allocators: [numba]
rounds: 3
steps:
  - threads:
      count: 2
      steps:
        - alloc: {name: a, size: 1382 MiB}
        - touch: a
        - free: a
  - expect: {device: at least 2764 MiB}
  - trim
