about: A plain free that is made while a kernel runs still gives the memory back.
setup:
  - launch: {kernel: spin, for: 1ms}
  - sync
steps:
  - alloc: {name: a, size: 64 MiB}
  - launch: {kernel: spin, for: 50ms}
  - free: a
  - sync
