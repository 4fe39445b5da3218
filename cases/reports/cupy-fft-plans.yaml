about: CuPy keeps the plans of its last 16 FFTs, with their work areas, until its cache of plans is cleared.
source: https://github.com/cupy/cupy/issues/5199
tags: [report]
allocators: [cupy]
setup:
  - repeat: {for: {length: {from: 100_000, to: 100_039}}, steps: [launch: {kernel: fft, size: $length}]}
  - trim
steps:
  - repeat:
      for: {length: {from: 100_000, to: 100_039}}
      steps:
        - launch: {kernel: fft, size: $length}
  - trim: device
  - expect: {used: at least 1 MiB, device: at least 16 MiB}
  - trim
