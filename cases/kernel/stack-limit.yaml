about: A larger stack limit takes memory for every thread, which comes back when the limit is set back.
steps:
  - set: {stack: 4 KiB}
  - expect: {device: at least 2 MiB}
  - set: {stack: 1 KiB}
