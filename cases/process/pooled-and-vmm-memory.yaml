about: Memory that would survive a context reset does not survive its process.
steps:
  - process:
      end: kill
      steps:
        - alloc: {name: a, size: 256 MiB, kind: pooled}
        - alloc: {name: b, size: 256 MiB, kind: vmm}
        - touch: [a, b]
        - expect: {device: at least 512 MiB}
