about: Portable pinned memory can be used from a second context, outlives it, and comes back.
steps:
  - alloc: {name: a, size: 16 MiB, kind: pinned, flags: [portable]}
  - create: {name: other, kind: context}
  - using:
      context: other
      steps:
        - touch: {name: a, from: device}
  - destroy: other
  - verify: a
  - free: a
