about: Copies to and from pageable memory carry the data and leave nothing behind.
steps:
  - alloc: {name: a, size: 64 MiB}
  - alloc: {name: b, size: 64 MiB}
  - copy: {from: host, to: a}
  - copy: {from: a, to: b}
  - copy: {from: b, to: host}
  - verify: b
  - free: [a, b]
