about: Six buffers, some of whose allocations and frees do not move free memory, are all back in the end.
source: Stack Overflow, "Why does cudaFree not seem to free memory?"
tags: [report]
allocators: [driver, runtime]
steps:
  - alloc: {name: a, size: 8*512}
  - alloc: {name: b, size: 8*512}
  - alloc: {name: c, size: 8*999*512}
  - alloc: {name: d, size: 8*999}
  - alloc: {name: e, size: 8*999*512}
  - alloc: {name: f, size: 8*999*512}
  - copy: {from: host, to: a}
  - copy: {from: host, to: b}
  - copy: {from: host, to: c}
  - copy: {from: c, to: host}
  - expect: {device: at least 3*8*999*512}
  - free: [a, b, c, d, e, f]
