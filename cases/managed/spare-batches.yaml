about: Cycles that leave part of a batch spare each time are no leak.
rounds: 4
steps:
  - alloc: {name: a, size: 100 MiB, kind: managed}
  - touch: a
  - free: a
