about: A dropped cudarc buffer is held until a sync, and is back after it.
source: https://github.com/timtoole02/Camelid/pull/342
tags: [report]
allocators: [cudarc]
steps:
  - alloc: {name: a, size: 256 MiB}
  - free: a
  - expect: {used: 0, device: at least 256 MiB}
  - sync
