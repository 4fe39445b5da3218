about: A pointer from before a reset can no longer be freed, because its memory is back already.
steps:
  - alloc: {name: a, size: 64 MiB}
  - alloc: {name: b, size: 64 MiB}
  - reset
  - fails: {step: {free: b}}
