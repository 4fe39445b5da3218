about: A stored exception keeps the tensors of the frames that it came through, until it is dropped.
source: https://github.com/pytorch/pytorch/issues/27600
allocators: [torch]
code: pytorch_autograd.py
steps:
  - call: {function: catch_a_failure, args: [256 MiB], name: error}
  - trim
  - expect: {used: 256 MiB, device: at least 256 MiB}
  - free: error
  - trim
