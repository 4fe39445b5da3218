about: FFTs of many lengths fill a cache of plans, which `empty_cache` keeps and clearing the plans returns.
source: https://github.com/pytorch/pytorch/issues/94893
tags: [report]
allocators: [torch]
setup:
  - repeat: {for: {length: {from: 100_000, to: 100_039}}, steps: [launch: {kernel: fft, size: $length}]}
  - trim
steps:
  - repeat:
      for: {length: {from: 100_000, to: 100_039}}
      steps:
        - launch: {kernel: fft, size: $length}
  - trim: device
  - expect: {reserved: 0, device: at least 64 MiB}
  - trim: workspaces
