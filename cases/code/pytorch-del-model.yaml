about: After `del model`, an output's autograd graph still holds weights and activations, and all is back without it.
source: https://github.com/pytorch/pytorch/issues/70431
allocators: [torch]
code: pytorch_autograd.py
setup:  # The first run loads cuBLAS and its kernels.
  - call: {function: load, args: [2048], name: first}
  - call: {function: run, args: [first, 2048]}
  - free: first
  - trim
steps:
  - call: {function: load, args: [2048], name: model}
  - call: {function: run, args: [model, 2048], name: output}
  - free: model
  - trim
  - expect: {used: at least 64 MiB}
  - free: output
  - trim
