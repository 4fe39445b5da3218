about: A request for more than the card fails cleanly, takes nothing, and the next one works.
steps:
  - fails: {step: {alloc: {name: huge, size: 200%}}, with: out_of_memory}
  - expect: {device: 0}
  - alloc: {name: a, size: 64 MiB}
  - touch: a
  - free: a
