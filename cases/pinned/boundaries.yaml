about: Pinned sizes around a block each come back in full; the snapshot shows the rounding.
steps:
  - alloc: {name: a, size: 1, kind: pinned}
  - free: a
  - alloc: {name: a, size: 1 MiB, kind: pinned}
  - free: a
  - expect: {host: 0}
  - alloc: {name: a, size: 1048577, kind: pinned}
  - free: a
  - alloc: {name: a, size: 2097153, kind: pinned}
  - free: a
  - alloc: {name: a, size: 3 MiB, kind: pinned}
  - expect: {host: at least 3 MiB}
  - free: a
