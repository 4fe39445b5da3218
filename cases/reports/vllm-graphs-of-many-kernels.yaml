about: A kernel in a graph takes under 6 KiB, which the driver keeps for the next graph once this one is destroyed.
source: https://github.com/vllm-project/vllm/issues/5517
tags: [report]
matrix: {kernels: [100, 1000]}
ends: steady
setup: [create: {name: s, kind: stream}, alloc: {name: a, size: 4 MiB}]
steps:
  - repeat:
      times: 16
      steps:
        - capture: {name: graphs, stream: s, steps: [repeat: {times: $kernels, steps: [touch: a]}]}
  - expect: {device: at most 16*$kernels*6 KiB}
  - destroy: graphs
