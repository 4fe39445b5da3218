about: Fifty launches of a graph take no more than the first.
setup:
  - create: {name: first, kind: graph, size: 2 MiB, frees: true}
  - launch: {graph: first}
  - sync
  - destroy: first
  - trim: graphs
steps:
  - create: {name: g, kind: graph, size: 64 MiB, frees: true}
  - launch: {graph: g}
  - sync
  - mark: once
  - repeat:
      times: 50
      steps:
        - launch: {graph: g}
  - sync
  - expect: {device: 0, since: once}
  - destroy: g
  - trim: graphs
