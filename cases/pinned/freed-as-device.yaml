about: The call for device memory refuses a pinned buffer, which can still be freed properly.
steps:
  - alloc: {name: a, size: 4 MiB, kind: pinned}
  - touch: a
  - fails: {step: {free: {name: a, as: device}}}
  - verify: a
  - free: a
