about: Device memory beside managed memory comes back exactly, with no share in the allowance for batches.
steps:
  - alloc: {name: shared, size: 40 MiB, kind: managed}
  - alloc: {name: plain, size: 8 MiB}
  - touch: [shared, plain]
  - copy: {from: plain, to: shared}
  - verify: shared
  - free: [shared, plain]
