about: A mapped VMM buffer holds its data, and comes back when it is unmapped.
steps:
  - alloc: {name: a, size: 64 MiB, kind: vmm}
  - touch: a
  - verify: a
  - expect: {device: at least 64 MiB}
  - free: a
