about: A hundred registered pages, unregistered in no order, are all released.
steps:
  - alloc: {name: pages, size: 4096, kind: registered, count: 100}
  - free: {name: pages, order: shuffled}
