about: A retained handle keeps the memory after the unmap, until it too is released.
steps:
  - create: {name: r, kind: range, size: 64 MiB}
  - create: {name: h, kind: handle, size: 64 MiB}
  - create: {name: m, kind: mapping, of: h, range: r}
  - create: {name: again, kind: handle, of: m}
  - destroy: [m, h]
  - expect: {device: at least 64 MiB}
  - destroy: [again, r]
