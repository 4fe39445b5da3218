about: A second free is refused, and takes nothing from a live neighbour.
steps:
  - alloc: {name: a, size: 4 MiB}
  - alloc: {name: neighbour, size: 4 MiB}
  - touch: neighbour
  - free: a
  - mark: freed
  - fails: {step: {free: a}}
  - expect: {device: 0, since: freed}
  - verify: neighbour
  - free: neighbour
