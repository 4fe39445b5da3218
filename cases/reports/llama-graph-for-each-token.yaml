about: A graph that is captured for each token and never destroyed is caught.
source: https://github.com/ggml-org/llama.cpp/issues/20315
tags: [report, control]
should: never-freed
setup: [create: {name: s, kind: stream}, alloc: {name: a, size: 4 MiB}]
steps:
  - repeat:
      times: 32
      steps:
        - capture: {name: g, stream: s, steps: [repeat: {times: 300, steps: [touch: a]}]}
        - launch: {graph: g, stream: s}
        - forget: g
  - verify: a
  - expect: {device: at least 8 MiB}
