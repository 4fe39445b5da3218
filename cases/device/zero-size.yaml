about: A request for no bytes is refused and takes nothing.
steps:
  - fails: {step: {alloc: {name: nothing, size: 0}}}
  - expect: {device: 0}
