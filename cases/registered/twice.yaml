about: Registering the same memory twice is refused, and one unregister is then enough.
steps:
  - alloc: {name: a, size: 4 MiB, kind: registered}
  - fails: {step: {alloc: {name: again, size: 4 MiB, kind: registered, of: a}}, with: already_registered}
  - free: a
