about: A pooled buffer that is freed with the plain call is back after a trim, and the pool reserves nothing.
source: https://github.com/kekzl/imp/pull/837
tags: [report]
steps:
  - alloc: {name: a, size: 256 MiB, kind: pooled}
  - sync
  - free: {name: a, as: device}
  - trim
  # The pool may go on counting the buffer as `used`; the snapshot shows whether it does.
  - expect: {device: 0, reserved: 0}
