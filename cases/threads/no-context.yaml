about: A thread with no current context cannot allocate, and its attempt takes nothing.
steps:
  - threads:
      steps:
        - using:
            context: none
            steps:
              - fails: {step: {alloc: {name: a, size: 64 MiB}}, with: invalid_context}
