about: Buffers outlive the threads that allocated them, and another thread can free them.
steps:
  - threads:
      count: 4
      steps:
        - alloc: {name: a, size: 64 MiB}
        - touch: a
  - expect: {device: at least 256 MiB}
  - free: a
