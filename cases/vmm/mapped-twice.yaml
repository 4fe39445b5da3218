about: A handle mapped in two places takes its memory once, and is back after the last unmap.
steps:
  - create: {name: h, kind: handle, size: 64 MiB}
  - create: {name: r, kind: range, size: 64 MiB}
  - create: {name: s, kind: range, size: 64 MiB}
  - create: {name: m, kind: mapping, of: h, range: r}
  - create: {name: n, kind: mapping, of: h, range: s}
  - expect: {device: 64 MiB to 100 MiB}
  - destroy: [h, m]
  - touch: n
  - destroy: [n, r, s]
