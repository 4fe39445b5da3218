about: An array that has been pinned and released can be pinned again at once.
source: https://github.com/numba/numba/issues/3508
tags: [report]
allocators: [driver, torch, cupy, numba]
steps:
  - alloc: {name: a, size: 4 MiB, kind: registered}
  - touch: a
  - repeat: {times: 3, steps: [repin: a]}
  - verify: a
  - free: a
