about: A second free of managed memory is refused.
steps:
  - alloc: {name: a, size: 4 MiB, kind: managed}
  - free: a
  - fails: {step: {free: a}}
