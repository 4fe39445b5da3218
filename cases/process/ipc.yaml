about: A child sees its parent's data through IPC without a second copy, and the owner's free returns it.
steps:
  - alloc: {name: shared, size: 256 MiB}
  - touch: shared
  - process:
      steps:
        - create: {name: v, kind: view, of: shared}
        - verify: v
        - expect: {device: at most 128 MiB}
        - destroy: v
  - free: shared
