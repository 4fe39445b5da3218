about: Mapped pinned memory can be written from the device, and comes back.
steps:
  - alloc: {name: a, size: 16 MiB, kind: pinned, flags: [mapped]}
  - touch: {name: a, from: device}
  - verify: a
  - expect: {host: at least 16 MiB}
  - free: a
