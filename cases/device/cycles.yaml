about: Each of 500 cycles of alloc, touch and free ends at the baseline.
steps:
  - repeat:
      times: 500
      steps:
        - alloc: {name: a, size: 16 MiB}
        - touch: a
        - free: a
        - expect: {device: 0}
