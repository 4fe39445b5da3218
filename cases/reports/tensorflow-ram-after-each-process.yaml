about: The machine's RAM is back after each process that has used the GPU.
source: https://github.com/tensorflow/tensorflow/issues/3106
tags: [report, large]
steps:
  - repeat:
      times: 3
      steps:
        - process:
            steps:
              - alloc: {name: staging, size: 512 MiB, kind: pinned}
              - alloc: {name: a, size: 1 GiB}
              - touch: a
              - expect: {system: at least 384 MiB}
  - expect: {system: at most 256 MiB, within: 5s}
