about: Each of 20 cycles of pinned memory ends at the baseline.
steps:
  - repeat:
      times: 20
      steps:
        - alloc: {name: a, size: 4 MiB, kind: pinned}
        - touch: a
        - free: a
        - expect: {host: 0}
