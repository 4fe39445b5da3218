about: A small buffer allocated beside a large one does not keep the large one from coming back.
steps:
  - alloc: {name: large, size: 3 MiB}
  - alloc: {name: small, size: 512 KiB}
  - mark: both
  - free: large
  - expect: {device: at most -2 MiB, since: both}
  - free: small
