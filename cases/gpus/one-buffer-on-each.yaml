about: Buffers on two GPUs each come back to their own.
steps:
  - alloc: {name: a, size: 64 MiB}
  - using:
      gpu: 1
      steps:
        - alloc: {name: b, size: 128 MiB}
        - touch: b
        - expect: {device: at least 192 MiB}
        - free: b
  - free: a
