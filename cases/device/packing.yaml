about: Small buffers that fill a block and spill into the next all come back; the snapshot shows the packing.
steps:
  - alloc: {name: full, size: 512, count: 4096}
  - alloc: {name: spill, size: 512}
  - free: [full, spill]
  - expect: {device: 0}
  - alloc: {name: full, size: 513, count: 2048}
  - alloc: {name: spill, size: 513}
  - free: [spill, full]
