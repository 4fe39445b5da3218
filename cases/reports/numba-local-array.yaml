about: One thread's local array is reserved for the whole GPU, outlives its module, and is back with the stack limit.
source: https://github.com/numba/numba/issues/6352
tags: [report, large]
requires: {free: 12 GiB}
steps:
  - create: {name: m, kind: module}
  - launch: {kernel: local, module: m}
  - destroy: m
  - expect: {device: at least 64 MiB}
  - set: {stack: 1 KiB}
