about: A thousand separate blocks come back, and do so again in a second round.
rounds: 2
steps:
  - alloc: {name: blocks, size: 2 MiB, count: 1000}
  - expect: {device: at least 2000 MiB}
  - free: blocks
