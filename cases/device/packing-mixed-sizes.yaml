about: Buffers of different sizes that share a block keep their own data, and the block comes back with the last.
steps:
  - alloc: {name: tiny, size: 100}
  - alloc: {name: page, size: 4096}
  - alloc: {name: half, size: 512 KiB}
  - touch: [tiny, page, half]
  - free: page
  - verify: [tiny, half]
  - free: [half, tiny]
