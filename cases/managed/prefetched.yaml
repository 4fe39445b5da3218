about: Data written on the host survives a prefetch to the device, and the device memory comes back.
steps:
  - alloc: {name: a, size: 256 MiB, kind: managed}
  - touch: {name: a, from: host}
  - prefetch: {name: a, to: device}
  - expect: {device: at least 256 MiB}
  - verify: a
  - free: a
