about: What destroyed streams keep serves later ones, so a second pass adds nothing; the snapshot shows how much it is.
ends: steady
steps:
  - create: {name: s, kind: stream, count: 4}
  - destroy: s
  - create: {name: s, kind: stream, count: 16}
  - destroy: s
  - create: {name: s, kind: stream, count: 64}
  - destroy: s
  - create: {name: s, kind: stream, count: 256}
  - destroy: s
