about: Managed memory that is attached to the host, a stream and all streams in turn comes back.
steps:
  - create: {name: s, kind: stream}
  - alloc: {name: a, size: 128 MiB, kind: managed, flags: [attach-host]}
  - touch: {name: a, from: host}
  - attach: {name: a, to: single, stream: s}
  - attach: {name: a, to: global}
  - touch: a
  - free: a
  - destroy: s
