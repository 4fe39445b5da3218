about: A new stream for each call gets a cache of its own, and one trim returns them all.
source: https://github.com/vllm-project/vllm/issues/52950
tags: [report]
allocators: [torch]
# PyTorch makes the streams of its pool as they are first used, and keeps them.
setup:
  - create: {name: all, kind: stream, count: 32}
  - destroy: all
steps:
  - repeat:
      times: 4
      steps:
        - create: {name: s, kind: stream}
        - alloc: {name: buffers, size: 128 MiB, count: 2, stream: s}
        - free: buffers
        - destroy: s
  - expect: {used: 0, reserved: at least 1 GiB}
  - trim
