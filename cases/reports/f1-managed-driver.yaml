about: Two managed buffers of 4000 MiB in turn, each zeroed and freed, come back; CuPy once never called the free.
source: https://stackoverflow.com/questions/63998616
tags: [report, large]
requires: {free: 9 GiB}
rounds: 2
steps:
  - alloc: {name: a, size: 4_194_304_000, kind: managed}
  - touch: a
  - expect: {device: at least 4_194_304_000}
  - free: a
