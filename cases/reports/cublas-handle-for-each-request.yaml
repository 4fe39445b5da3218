about: Each cuBLAS handle takes memory of its own, which comes back when the handle is destroyed.
source: A server that makes a handle for each request
tags: [report]
setup: [create: {name: first, kind: cublas}, destroy: first]
steps:
  - create: {name: handles, kind: cublas, count: 8}
  - expect: {device: at least 32 MiB}
  - destroy: handles
