about: What an FFT sets up is paid once, and further ones add nothing.
allocators: [torch, cupy, jax-platform]
ends: steady
steps:
  - launch: fft
  - sync
  - trim
