about: FFTs on threads that end do not grow, though each thread has a cache of plans.
source: https://github.com/cupy/cupy/issues/6355
tags: [report]
allocators: [cupy]
setup: [launch: fft, trim]
ends: steady
steps:
  - threads: {count: 4, steps: [launch: fft]}
  - trim
