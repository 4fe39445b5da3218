about: The same at a twentieth of the size; `used` falls to 0 while `reserved` and `device` stay until a trim.
source: PyTorch forum, "Question about GPU memory garbage collect"
tags: [report]
allocators: [torch, torch-expandable, cupy]
steps:
  - alloc: {name: activations, size: 50 MB, count: 20}
  - touch: activations
  - free: activations
  - expect: {used: 0, reserved: at least 1 GB, device: at least 1 GB}
  - mark: first
  - alloc: {name: activations, size: 50 MB, count: 20}
  - expect: {device: 0, since: first}
  - free: activations
  - trim
