about: A free of an address inside a buffer is refused, and the buffer can still be freed properly.
steps:
  - alloc: {name: a, size: 4 MiB}
  - touch: a
  - fails: {step: {free: {name: a, offset: 512}}}
  - verify: a
  - free: a
