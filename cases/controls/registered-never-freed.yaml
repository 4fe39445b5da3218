about: Memory that is left registered is caught, though no counter sees it.
tags: [control]
should: never-freed
steps:
  - alloc: {name: a, size: 4 MiB, kind: registered}
