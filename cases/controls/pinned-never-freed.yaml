about: A pinned buffer that is never freed is caught, though the card's free memory does not move.
tags: [control]
should: never-freed
steps:
  - alloc: {name: a, size: 16 MiB, kind: pinned}
  - expect: {host: at least 16 MiB}
  - forget: a
