about: Uploads that outrun the GPU each take a pinned block, and all of those come back at a trim.
source: https://github.com/cupy/cupy/issues/4775
tags: [report]
allocators: [cupy]
setup: [launch: {kernel: spin, for: 1ms}, upload: {name: first, size: 16 MiB}, free: first, sync, trim]
steps:
  - launch: {kernel: spin, for: 1s}
  - repeat:
      times: 8
      steps:
        - upload: {name: a, size: 16 MiB, blocking: false}
        - free: a
  - expect: {host: at least 128 MiB}
  - sync
  - trim
