about: RMM's pools give memory back only when they are destroyed, which one live buffer prevents.
allocators: [rmm-pool, rmm-async]
steps:
  - alloc: {name: large, size: 256 MiB}
  - alloc: {name: small, size: 256}
  - free: large
  - sync
  - trim
  - expect: {used: 256, device: at least 256 MiB}
  - free: small
  - sync
  - trim
