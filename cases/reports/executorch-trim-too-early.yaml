about: A trim returns nothing of a free that waits behind a kernel, and all of it after a sync.
source: https://github.com/pytorch/executorch/pull/22312
tags: [report]
setup:
  - create: {name: s, kind: stream}
  - launch: {kernel: spin, for: 1ms, stream: s}
  - sync
steps:
  - set: {threshold: max}
  - alloc: {name: a, size: 256 MiB, kind: pooled, stream: s}
  - launch: {kernel: spin, for: 100ms, stream: s}
  - free: a
  - trim
  - expect: {device: at least 256 MiB}
  - sync
  - trim
