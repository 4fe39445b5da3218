about: What a process holds once it has a context and has run nothing, all of which comes back when it exits.
tags: [fixed-cost]
allocators: [driver, numba]
steps:
  - process:
      end: exit
      steps:
        - sync
