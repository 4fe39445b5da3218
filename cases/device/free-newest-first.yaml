about: Buffers freed like a stack all come back.
steps:
  - alloc: {name: stack, size: 8 MiB, count: 32}
  - expect: {device: at least 256 MiB}
  - free: {name: stack, order: reverse}
