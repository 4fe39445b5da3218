about: A managed buffer that is never freed is caught, though it is smaller than a batch.
tags: [control]
should: never-freed
steps:
  - alloc: {name: a, size: 16 MiB, kind: managed}
  - touch: a
