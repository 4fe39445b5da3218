about: A pinned allocation that cannot be met is a clean error, and the next one works.
source: Stack Overflow, January 2023, on pinned memory that is not freed before exit
tags: [report]
allocators: [driver, runtime]
steps:
  - fails: {step: {alloc: {name: huge, size: 1024 TiB, kind: pinned}}}
  - expect: {host: 0}
  - alloc: {name: a, size: 4 MiB, kind: pinned}
  - touch: a
  - free: a
