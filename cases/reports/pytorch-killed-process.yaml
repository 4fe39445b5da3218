about: The device memory of a process that is killed is back once it has been reaped.
source: https://github.com/pytorch/pytorch/issues/5736
tags: [report]
allocators: [driver, torch]
steps:
  - process:
      end: kill
      steps:
        - alloc: {name: a, size: 2 GiB}
        - touch: a
        - expect: {device: at least 2 GiB}
