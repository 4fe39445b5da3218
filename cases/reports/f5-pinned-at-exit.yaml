about: Five pinned buffers of 1 GiB that are never freed do not outlive their process.
source: Stack Overflow, January 2023, on pinned memory that is not freed before exit
tags: [report, large]
allocators: [driver, runtime]
steps:
  - process:
      end: exit
      steps:
        - alloc: {name: a, size: 1 GiB, kind: pinned, count: 5}
        - expect: {host: at least 5 GiB}
