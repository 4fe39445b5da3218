about: A buffer that is never freed is caught on every allocator.
tags: [portable, control]
allocators: all
should: never-freed
steps:
  - alloc: {name: a, size: 64 MiB}
  - expect: {device: at least 64 MiB}
