about: Buffers that a busy side stream is said to use cannot be used again, so the peak piles up until it drains.
source: https://github.com/pytorch/torchtitan/issues/735
tags: [report]
allocators: [torch]
setup: [create: {name: side, kind: stream}, launch: {kernel: spin, for: 1ms, stream: side}, sync]
steps:
  - launch: {kernel: spin, for: 1s, stream: side}
  - repeat:
      times: 8
      steps:
        - alloc: {name: a, size: 64 MiB}
        - record-stream: {name: a, stream: side}
        - free: a
  - sync
  - trim
  - expect: {peak: 512 MiB, device: 0}
