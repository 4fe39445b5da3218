about: A second try after running out of memory gets as far as the first, and holds no more.
source: https://github.com/pytorch/pytorch/issues/27600
tags: [report]
allocators: [torch, cupy, numba]
rounds: 2
steps:
  - alloc: {name: layers, size: 128 MiB, count: 4}
  - mark: before
  - fails: {step: {alloc: {name: huge, size: 200%}}, with: out_of_memory}
  - expect: {device: at most 0, since: before}
  - free: layers
  - trim
