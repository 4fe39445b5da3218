about: A handle that is released while mapped keeps its data, and comes back at the unmap.
steps:
  - create: {name: r, kind: range, size: 256 MiB}
  - create: {name: h, kind: handle, size: 256 MiB}
  - create: {name: m, kind: mapping, of: h, range: r}
  - touch: m
  - destroy: h
  - expect: {device: at least 256 MiB}
  - verify: m
  - destroy: m
  - expect: {device: 0}
  - destroy: r
