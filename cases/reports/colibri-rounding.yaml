about: Many groups of three large and three small buffers all come back; the snapshot shows what rounding costs.
source: https://github.com/JustVugg/colibri/pull/1244
tags: [report]
steps:
  - repeat:
      times: 40
      steps:
        - alloc: {name: weights, size: 6 MiB, count: 3}
        - alloc: {name: scales, size: 0.75 MiB, count: 3}
  - expect: {device: at least 810 MiB}
  - free: [weights, scales]
