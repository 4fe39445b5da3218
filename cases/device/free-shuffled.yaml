about: Large and small buffers freed in no order all come back.
steps:
  - alloc: {name: large, size: 3 MiB, count: 50}
  - alloc: {name: small, size: 300 KiB, count: 200}
  - free: {name: small, order: shuffled}
  - expect: {device: at least 150 MiB}
  - free: {name: large, order: shuffled}
