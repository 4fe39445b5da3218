about: Mixed sizes that come and go leave live data intact, and take no more the tenth time than the first.
tags: [portable]
allocators: all
ends: [{only: [jax], steady: true}]
steps:
  - alloc: {name: kept, size: 3 MiB}
  - alloc: {name: twin, size: 3 MiB}
  - touch: kept
  - repeat:
      times: 10
      steps:
        - alloc: {name: small, size: 1000, count: 4}
        - alloc: {name: large, size: 24 MiB}
        - touch: [small, large]
        - free: [large, small]
        - expect: {device: at most 384 MiB}
  - copy: {from: kept, to: twin}
  - verify: [kept, twin]
  - free: [kept, twin]
  - sync
  - trim
