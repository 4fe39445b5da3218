about: The same sequence on device memory; when the pool says that it holds nothing, the driver agrees.
source: https://stackoverflow.com/questions/63998616
tags: [report, large]
allocators: [driver, cupy]
requires: {free: 9 GiB}
rounds: 2
steps:
  - alloc: {name: a, size: 4_194_304_000}
  - touch: a
  - expect: {device: at least 4_194_304_000}
  - free: a
  - trim
  - expect: {used: 0, reserved: 0, only: [cupy]}
