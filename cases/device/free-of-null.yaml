about: A free of a null pointer succeeds, and takes nothing from a live buffer.
allocators: [driver, runtime]
matrix: {kind: [device, pinned]}
steps:
  - alloc: {name: a, size: 4 MiB, kind: $kind}
  - touch: a
  - mark: before
  - free: {name: null, as: $kind}
  - expect: {device: 0, host: 0, since: before}
  - verify: a
  - free: a
