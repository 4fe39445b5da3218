about: A captured graph writes when it is launched, and leaves nothing when it is destroyed.
allocators: all
setup:
  - create: {name: s, kind: stream}
  - alloc: {name: a, size: 32 MiB}
  - capture: {name: first, stream: s, steps: [touch: a]}
  - launch: {graph: first, stream: s}
  - sync
  - destroy: first
  - trim
steps:
  - capture: {name: g, stream: s, steps: [touch: a]}
  - touch: a
  - launch: {graph: g, stream: s}
  - verify: a
  - destroy: g
  - trim
