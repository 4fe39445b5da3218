about: Freeing by hand what Numba has freed already is refused, and harms no other array.
source: numba-users list, "Best way to clean up GPU memory"
tags: [report]
allocators: [numba]
steps:
  - alloc: {name: other, size: 16 MiB}
  - alloc: {name: a, size: 64 MiB}
  - touch: other
  - free: a
  - trim
  - fails: {step: {free: a}}
  - verify: other
  - free: other
  - trim
