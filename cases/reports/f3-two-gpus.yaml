about: Threads that work on two GPUs leave nothing on either once each has been trimmed.
source: numba-users list, "Best way to clean up GPU memory"
tags: [report]
allocators: [driver, numba]
steps:
  - threads:
      count: 2
      steps:
        - alloc: {name: a, size: 256 MiB}
        - using:
            gpu: 1
            steps:
              - alloc: {name: b, size: 256 MiB}
              - expect: {device: at least 512 MiB}
              - free: b
        - free: a
  - trim
  - using: {gpu: 1, steps: [trim]}
