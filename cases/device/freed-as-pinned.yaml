about: The call for pinned memory refuses a device buffer, and leaves it whole.
steps:
  - alloc: {name: a, size: 4 MiB}
  - touch: a
  - fails: {step: {free: {name: a, as: pinned}}}
  - verify: a
  - free: a
