about: What a framework's process holds after its first kernel, with no buffer left, all of which comes back when it exits.
tags: [fixed-cost]
allocators: [torch, cupy, jax-platform]
steps:
  - process:
      end: exit
      steps:
        - alloc: {name: a, size: 2 MiB}
        - touch: a
        - free: a
        - trim
