about: Streams that are made in a loop and never destroyed are caught.
source: https://github.com/inducer/pycuda/issues/370
tags: [report, control]
should: never-freed
steps:
  - repeat:
      times: 64
      steps:
        - create: {name: s, kind: stream}
