about: Exporting, opening, closing and freeing in a loop does not grow.
source: https://github.com/open-mpi/ompi/issues/12971
tags: [report]
rounds: 3
steps:
  - alloc: {name: shared, size: 64 MiB}
  - process:
      steps:
        - repeat:
            times: 20
            steps:
              - create: {name: v, kind: view, of: shared}
              - destroy: v
              - expect: {device: 0}
  - free: shared
