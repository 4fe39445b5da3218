about: A second and a third thousand streams take nothing beyond what the first thousand kept.
ends: steady
steps:
  - create: {name: s, kind: stream, count: 1000}
  - destroy: s
