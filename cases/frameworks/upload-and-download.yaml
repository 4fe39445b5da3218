about: A framework's own copies to and from ordinary arrays keep the data, and their staging comes back.
allocators: all
# JAX copies on several streams in turn, and keeps what each takes when it is first used.
setup:
  - repeat: {times: 8, steps: [upload: {name: first, size: 24 MiB}, download: first, free: first]}
  - sync
  - trim
steps:
  - repeat:
      for: {blocking: [true, false]}
      steps:
        - upload: {name: a, size: 24 MiB, blocking: $blocking}
        - verify: a
        - download: {name: a, blocking: $blocking}
        - sync
        - free: a
  - sync
  - trim
