about: Blocks that are left partly empty by an awkward size still come back.
steps:
  - alloc: {name: awkward, size: 700 KiB, count: 9}
  - expect: {device: at least 6300 KiB}
  - free: awkward
