about: A device buffer that is never freed is caught.
tags: [control]
should: never-freed
steps:
  - alloc: {name: a, size: 64 MiB}
  - touch: a
  - expect: {device: at least 64 MiB}
