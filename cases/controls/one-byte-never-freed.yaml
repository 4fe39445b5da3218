about: One lost byte in a block that is in use anyway is caught.
tags: [control]
should: never-freed
setup:
  - alloc: {name: anchor, size: 4096}
steps:
  - alloc: {name: a, size: 1}
