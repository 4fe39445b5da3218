about: A kernel's writes land in its buffer, which then comes back.
setup:
  - create: {name: m, kind: module}
steps:
  - alloc: {name: a, size: 33 MiB}
  - launch: {kernel: touch, buffer: a, module: m}
  - verify: a
  - free: a
