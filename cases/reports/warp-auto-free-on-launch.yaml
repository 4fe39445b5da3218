about: Each launch frees what the one before allocated, and what the last one allocated outlives the graph.
source: https://github.com/NVIDIA/warp/issues/1429
tags: [report]
setup:
  - create: {name: s, kind: stream}
  - capture: {name: first, stream: s, steps: [alloc: {name: b, size: 2 MiB, kind: pooled}, touch: b, free: b]}
  - destroy: first
steps:
  - capture: {name: g, stream: s, auto_free: true, steps: [alloc: {name: a, size: 256 MiB, kind: pooled}, touch: a]}
  - repeat: {times: 10, steps: [launch: {graph: g, stream: s}]}
  - verify: a
  - destroy: g
  - trim: graphs
  - expect: {device: 256 MiB, peak: 256 MiB}
  - free: a
  - sync
  - trim: graphs
