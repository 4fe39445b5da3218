about: A context reset returns managed memory that is on the device.
steps:
  - alloc: {name: a, size: 256 MiB, kind: managed}
  - touch: a
  - reset
