about: A child's death takes nothing from its parent's live buffer.
steps:
  - alloc: {name: mine, size: 32 MiB}
  - touch: mine
  - mark: before
  - process:
      end: kill
      steps:
        - alloc: {name: a, size: 32 MiB}
        - touch: a
  - expect: {device: 0, since: before}
  - verify: mine
  - free: mine
