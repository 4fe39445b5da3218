about: A second context takes memory of its own, and all of it comes back when it is destroyed.
rounds: 2
steps:
  - create: {name: other, kind: context}
  - expect: {device: at least 2 MiB}
  - destroy: other
