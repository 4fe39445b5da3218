about: One range that is mapped to a new handle twenty times keeps none of them.
steps:
  - create: {name: r, kind: range, size: 32 MiB}
  - repeat:
      times: 20
      steps:
        - create: {name: h, kind: handle, size: 32 MiB}
        - create: {name: m, kind: mapping, of: h, range: r}
        - touch: m
        - destroy: [m, h]
        - expect: {device: 0}
  - destroy: r
