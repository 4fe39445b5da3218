about: Pool cycles are back at each sync with a threshold of 0, and flat at their peak with none.
source: https://github.com/rapidsai/rmm/issues/2510
tags: [report]
steps:
  - repeat:
      times: 10
      steps:
        - alloc: {name: a, size: 128 MiB, kind: pooled}
        - free: a
        - sync
        - expect: {device: 0}
  - set: {threshold: max}
  - alloc: {name: a, size: 128 MiB, kind: pooled}
  - mark: peak
  - free: a
  - repeat:
      times: 10
      steps:
        - alloc: {name: a, size: 128 MiB, kind: pooled}
        - free: a
        - sync
        - expect: {device: 0, since: peak}
  - trim
