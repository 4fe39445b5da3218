about: A graph's private pool outlives `empty_cache` until the graph goes, and a second graph can share it.
allocators: [torch, torch-expandable]
setup:
  - create: {name: s, kind: stream}
steps:
  - capture: {name: first, stream: s, steps: [alloc: {name: a, size: 256 MiB}, touch: a, free: a]}
  - trim
  - expect: {reserved: at least 256 MiB}
  - mark: one
  - capture: {name: second, stream: s, pool: first, steps: [alloc: {name: b, size: 256 MiB}, touch: b]}
  - expect: {reserved: 0, since: one}
  - launch: {graph: second}
  - verify: b
  - free: b
  - destroy: [first, second]
  - trim
