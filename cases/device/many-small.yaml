about: Fifty thousand page-sized buffers all come back.
steps:
  - alloc: {name: pages, size: 4096, count: 50_000}
  - expect: {device: at least 195 MiB}
  - free: pages
