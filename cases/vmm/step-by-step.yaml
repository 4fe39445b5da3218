about: Memory is taken when the handle is created, and is back once it is unmapped and released.
steps:
  - create: {name: r, kind: range, size: 256 MiB}
  - create: {name: h, kind: handle, size: 256 MiB}
  - expect: {device: at least 256 MiB}
  - create: {name: m, kind: mapping, of: h, range: r}
  - touch: m
  - destroy: m
  - expect: {device: at least 256 MiB}
  - destroy: h
  - expect: {device: 0}
  - destroy: r
