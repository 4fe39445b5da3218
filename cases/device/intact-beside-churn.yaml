about: Live data, large and small, is untouched by other buffers coming and going.
steps:
  - alloc: {name: large, size: 8 MiB}
  - alloc: {name: small, size: 1000}
  - touch: [large, small]
  - repeat:
      times: 50
      steps:
        - alloc: {name: a, size: 8 MiB}
        - alloc: {name: b, size: 1000}
        - touch: [a, b]
        - free: [a, b]
  - verify: [large, small]
  - free: [large, small]
