about: Data goes from pinned memory to the device and back intact, and both sides come back.
steps:
  - alloc: {name: up, size: 16 MiB, kind: pinned}
  - alloc: {name: card, size: 16 MiB}
  - alloc: {name: down, size: 16 MiB, kind: pinned}
  - touch: up
  - copy: {from: up, to: card}
  - copy: {from: card, to: down}
  - verify: down
  - free: [up, card, down]
