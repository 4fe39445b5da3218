about: A buffer between two live ones comes back, and leaves their data alone.
steps:
  - alloc: {name: before, size: 32 MiB}
  - alloc: {name: middle, size: 32 MiB}
  - alloc: {name: after, size: 32 MiB}
  - touch: [before, middle, after]
  - mark: three
  - free: middle
  - expect: {device: at most -32 MiB, since: three}
  - verify: [before, after]
  - free: [before, after]
