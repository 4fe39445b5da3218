about: Loading, launching and unloading a module in a loop does not grow.
source: https://github.com/gwoltman/gpuowl/pull/5
tags: [report]
ends: steady
steps:
  - alloc: {name: a, size: 4 MiB}
  - repeat:
      times: 10
      steps:
        - create: {name: m, kind: module}
        - launch: {kernel: touch, buffer: a, module: m}
        - destroy: m
  - verify: a
  - free: a
