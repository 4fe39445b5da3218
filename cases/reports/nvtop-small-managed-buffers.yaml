about: Many managed buffers of 48 KiB are all released, which the per-process figure cannot show.
source: https://github.com/Syllo/nvtop/issues/213
tags: [report]
steps:
  - alloc: {name: small, size: 48 KiB, kind: managed, count: 200}
  - touch: small
  - free: small
