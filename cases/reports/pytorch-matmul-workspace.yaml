about: A matmul leaves a workspace that `empty_cache` keeps, and that clearing the workspaces returns.
source: https://github.com/pytorch/pytorch/issues/95668
tags: [report]
allocators: [torch]
setup: [launch: matmul, trim]
steps:
  - launch: matmul
  - trim: device
  - expect: {used: at least 1 MiB, device: at least 1 MiB}
  - trim: workspaces
  - expect: {used: 0}
  - trim: device
