about: Sixty-four handles that are each retained once more than they are released lose exactly 4096 MiB.
source: https://github.com/NVIDIA/cuda-python/issues/2882
tags: [report, control, large]
requires: {free: 10 GiB}
should: never-freed
steps:
  - repeat:
      times: 64
      steps:
        - create: {name: r, kind: range, size: 64 MiB}
        - create: {name: h, kind: handle, size: 64 MiB}
        - create: {name: m, kind: mapping, of: h, range: r}
        - create: {name: retained, kind: handle, of: m}
        - destroy: [m, h, r]
  - expect: {device: 4096 MiB}
