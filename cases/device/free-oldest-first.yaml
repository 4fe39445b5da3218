about: Each free gives back its own buffer while newer ones stay live.
steps:
  - alloc: {name: a, size: 16 MiB}
  - alloc: {name: b, size: 32 MiB}
  - alloc: {name: c, size: 64 MiB}
  - mark: all
  - free: a
  - expect: {device: at most -16 MiB, since: all}
  - free: b
  - expect: {device: at most -48 MiB, since: all}
  - free: c
