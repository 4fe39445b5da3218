about: Pinned buffers do not outlive a process that is killed.
source: Stack Overflow, January 2023, on pinned memory that is not freed before exit
tags: [report]
allocators: [driver, runtime]
steps:
  - process:
      end: kill
      steps:
        - alloc: {name: a, size: 64 MiB, kind: pinned, count: 5}
        - touch: a
        - expect: {host: at least 320 MiB}
