about: What kernels take with `malloc` moves no figure of the driver's, fills the heap, and is back once they free it.
source: https://github.com/NVIDIA/numba-cuda-mlir/issues/247
tags: [report]
setup: [set: {heap: 32 MiB}]
steps:
  - create: {name: blocks, kind: heap-block, size: 1 MiB, count: 20}
  - expect: {device: 0, heap: 18 MiB to 24 MiB}
  - fails: {create: {name: more, kind: heap-block, size: 16 MiB}, with: out_of_memory}
  - destroy: blocks
