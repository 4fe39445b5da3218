about: Failed requests neither damage a live buffer nor add up to a leak.
steps:
  - alloc: {name: a, size: 16 MiB}
  - touch: a
  - mark: before
  - repeat:
      times: 10
      steps:
        - fails: {step: {alloc: {name: huge, size: 101%}}, with: out_of_memory}
  - expect: {device: 0, since: before}
  - verify: a
  - free: a
