about: What a graph allocates and does not free outlives the graph, until an explicit free and a graph trim.
source: https://github.com/NVIDIA/warp/issues/1429
tags: [report]
setup:
  - create: {name: first, kind: graph, size: 2 MiB, frees: true}
  - destroy: first
steps:
  - create: {name: g, kind: graph, size: 256 MiB}
  - launch: {graph: g, buffer: a}
  - sync
  - destroy: g
  - trim: graphs
  - expect: {device: at least 256 MiB}
  - free: a
  - sync
  - trim: graphs
