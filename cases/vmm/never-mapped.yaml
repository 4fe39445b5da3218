about: Handles that were never mapped come back when they are released.
steps:
  - create: {name: h, kind: handle, size: 8 MiB, count: 32}
  - expect: {device: at least 256 MiB}
  - destroy: {name: h, order: shuffled}
