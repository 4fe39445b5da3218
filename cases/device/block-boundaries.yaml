about: Sizes around one and two blocks each come back in full; the snapshot shows the rounding.
steps:
  - alloc: {name: a, size: 2097151}
  - free: a
  - alloc: {name: a, size: 2 MiB}
  - free: a
  - alloc: {name: a, size: 2097153}
  - expect: {device: at least 2097153}
  - free: a
  - expect: {device: 0}
  - alloc: {name: a, size: 4194305}
  - free: a
  - alloc: {name: a, size: 104857601}
  - expect: {device: at least 104857601}
  - free: a
