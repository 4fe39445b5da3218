about: A second free of pinned memory is refused.
steps:
  - alloc: {name: a, size: 4 MiB, kind: pinned}
  - free: a
  - fails: {step: {free: a}}
