about: PyTorch keeps a pass's 20 GB after the tensors go, reuses it for the second pass, and returns it at a trim.
source: PyTorch forum, "Question about GPU memory garbage collect"
tags: [report, large]
allocators: [torch]
requires: {free: 76 GiB}
steps:
  - alloc: {name: activations, size: 1 GB, count: 20}
  - free: activations
  - expect: {used: 0, reserved: at least 20 GB, device: at least 20 GB}
  - mark: first
  - alloc: {name: activations, size: 1 GB, count: 20}
  - expect: {device: 0, since: first}
  - free: activations
  - trim
