about: A tiny array cut from a big freed block pins it, and the block is back once the array goes.
source: https://github.com/cupy/cupy/issues/7166
tags: [report]
allocators: [cupy]
steps:
  - alloc: {name: big, size: 1 GiB}
  - free: big
  - alloc: {name: tiny, size: 8}
  - trim
  - expect: {device: at least 1 GiB, used: at most 512}
  - free: tiny
  - trim
