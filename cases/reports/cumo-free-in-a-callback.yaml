about: A pinned buffer cannot be freed in a stream's callback, so a program that ignores the error grows.
source: https://github.com/sonots/cumo/pull/176
tags: [report, control]
should: never-freed
setup: [create: {name: s, kind: stream}]
steps:
  - repeat:
      times: 16
      steps:
        - alloc: {name: indices, size: 4 MiB, kind: pinned}
        - touch: indices
        - callback: {stream: s, steps: [fails: {free: indices, with: not_permitted}]}
        - forget: indices
  - expect: {host: 64 MiB, rss: at least 60 MiB}
