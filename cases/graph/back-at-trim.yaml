about: A graph that frees its own allocation keeps the memory for later launches, until a graph trim.
ends: steady
steps:
  - create: {name: g, kind: graph, size: 256 MiB, frees: true}
  - launch: {graph: g}
  - sync
  - expect: {device: at least 256 MiB}
  - destroy: g
  - trim: graphs
  - expect: {device: at most 32 MiB}
