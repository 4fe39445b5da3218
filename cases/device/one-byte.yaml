about: The smallest buffer comes back, and so does the block that it was given.
steps:
  - alloc: {name: a, size: 1}
  - touch: a
  - verify: a
  - free: a
