about: A graph whose buffer is freed from outside can be launched again, and keeps nothing after a trim.
setup:
  - create: {name: g, kind: graph, size: 64 MiB}
steps:
  - repeat:
      times: 5
      steps:
        - launch: {graph: g, buffer: a}
        - touch: a
        - verify: a
        - free: a
  - sync
  - trim: graphs
