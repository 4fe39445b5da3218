about: The same tensor, kept to the end, is caught and called fragmentation.
source: https://github.com/pytorch/pytorch/issues/35901
tags: [report, control]
allocators: [torch]
should: fragmented
ends: {device: at most 64 MiB}
steps:
  - alloc: {name: huge, size: 1 GiB}
  - free: huge
  - alloc: {name: small, size: 2 MiB}
  - trim
