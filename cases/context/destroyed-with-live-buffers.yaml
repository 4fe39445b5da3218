about: Destroying a context returns its device and pinned buffers, and leaves another context's alone.
steps:
  - alloc: {name: mine, size: 16 MiB}
  - touch: mine
  - mark: before
  - create: {name: other, kind: context}
  - using:
      context: other
      steps:
        - alloc: {name: a, size: 64 MiB}
        - alloc: {name: b, size: 16 MiB, kind: pinned}
  - destroy: other
  - expect: {device: 0, host: 0, since: before}
  - verify: mine
  - free: mine
