about: Sixty-four threads that each allocate and free leave nothing behind when they end.
steps:
  - threads:
      count: 64
      steps:
        - alloc: {name: a, size: 4 MiB}
        - alloc: {name: b, size: 4096, kind: pinned}
        - touch: a
        - free: [a, b]
