about: What destroyed streams keep comes back at a context reset.
steps:
  - create: {name: s, kind: stream, count: 64}
  - destroy: s
  - reset
