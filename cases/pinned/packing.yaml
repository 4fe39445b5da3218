about: Small pinned buffers that share blocks keep their data, and all come back.
steps:
  - alloc: {name: pages, size: 4096, kind: pinned, count: 600}
  - touch: pages
  - verify: pages
  - free: {name: pages, order: shuffled}
