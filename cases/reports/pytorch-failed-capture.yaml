about: The private pool of a capture that fails comes back at `empty_cache`.
source: https://github.com/pytorch/pytorch/pull/190348
tags: [report]
allocators: [torch]
known: {version: ">=2.11, <2.14", at_most: 258 MiB, reason: A capture that fails never lets go of its pool.}
setup:
  - create: {name: s, kind: stream}
  - capture: {name: first, stream: s, steps: [alloc: {name: a, size: 1 MiB}, touch: a, free: a]}
  - destroy: first
  - trim
steps:
  - fails:
      capture: {name: g, stream: s, steps: [alloc: {name: a, size: 256 MiB}, touch: a, sync]}
      with: capture_unsupported
  - trim
