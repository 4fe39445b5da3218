about: A small tensor cut from a huge freed one pins all of it through a trim, except with expandable segments.
source: https://github.com/pytorch/pytorch/issues/35901
tags: [report]
allocators: [torch, torch-expandable]
steps:
  - alloc: {name: huge, size: 1 GiB}
  - free: huge
  - alloc: {name: small, size: 2 MiB}
  - trim
  - expect: {device: at least 1 GiB, used: 2 MiB, only: [torch]}
  - expect: {device: at most 64 MiB, used: 2 MiB, only: [torch-expandable]}
  - free: small
  - trim
