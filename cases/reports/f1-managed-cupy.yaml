about: When CuPy's managed pool says that it holds nothing, the driver agrees.
source: https://stackoverflow.com/questions/63998616
tags: [report, large]
allocators: [cupy]
requires: {free: 9 GiB}
rounds: 2
steps:
  - alloc: {name: a, size: 4_194_304_000, kind: managed}
  - touch: a
  - free: a
  - trim: managed
  - expect: {used: 0, reserved: 0}
