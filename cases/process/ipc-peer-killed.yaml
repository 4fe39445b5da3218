about: A peer that is killed with a view still open does not keep the owner's memory from coming back.
steps:
  - alloc: {name: shared, size: 128 MiB}
  - touch: shared
  - process:
      end: kill
      steps:
        - create: {name: v, kind: view, of: shared}
        - verify: v
  - verify: shared
  - free: shared
