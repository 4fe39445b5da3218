about: A dropped pinned tensor is held through `empty_cache`, until the host cache is flushed.
source: https://github.com/pytorch/pytorch/issues/169160
tags: [report]
allocators: [torch]
steps:
  - alloc: {name: a, size: 1 GiB, kind: pinned}
  - free: a
  - trim: device
  - expect: {host: at least 1 GiB}
  - trim: pinned
