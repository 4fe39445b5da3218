about: Streams that are made and destroyed one at a time do not grow.
source: https://github.com/inducer/pycuda/issues/370
tags: [report]
ends: steady
steps:
  - repeat:
      times: 200
      steps:
        - create: {name: s, kind: stream}
        - destroy: s
