about: The machine's RAM is back after a large pinned buffer has been freed and its cache emptied.
source: https://github.com/pytorch/pytorch/issues/139884
tags: [report, large]
allocators: [driver, torch]
steps:
  - alloc: {name: a, size: 2 GiB, kind: pinned}
  - expect: {system: at least 1.5 GiB, rss: at least 1.75 GiB}
  - free: a
  - trim
  - expect: {system: at most 512 MiB, rss: at most 64 MiB, within: 5s}
