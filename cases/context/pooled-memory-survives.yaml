about: Pooled memory is not freed with the context that allocated it, and can be freed from another.
steps:
  - create: {name: other, kind: context}
  - using:
      context: other
      steps:
        - alloc: {name: a, size: 128 MiB, kind: pooled}
        - sync
  - destroy: other
  - expect: {device: at least 128 MiB}
  - free: a
  - sync
