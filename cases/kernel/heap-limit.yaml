about: The device heap takes its limit once a kernel can use it, and comes back at a context reset.
steps:
  - set: {heap: 256 MiB}
  - launch: heap
  - expect: {device: at least 128 MiB}
  - reset
