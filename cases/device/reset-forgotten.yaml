about: A context reset returns even a buffer whose pointer was lost, round after round.
rounds: 2
steps:
  - alloc: {name: a, size: 128 MiB}
  - forget: a
  - expect: {device: at least 128 MiB}
  - reset
