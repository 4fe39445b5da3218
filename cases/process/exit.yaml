about: Everything that a process held comes back when it exits without freeing.
steps:
  - process:
      end: exit
      steps:
        - alloc: {name: a, size: 1 GiB}
        - alloc: {name: b, size: 64 MiB, kind: pinned}
        - touch: a
        - expect: {device: at least 1 GiB, host: at least 64 MiB}
