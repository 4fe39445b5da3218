about: Threads that allocate, write and free at once keep their data apart, and leave nothing behind.
allocators: all
steps:
  - threads:
      count: 8
      at_once: true
      steps:
        - repeat:
            for: {size: [1000, 1 MiB, 3 MiB, 512, 20 MiB]}
            steps:
              - alloc: {name: a, size: $size, count: 2}
              - touch: a
              - verify: a
              - free: a
