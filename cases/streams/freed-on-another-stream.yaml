about: A pooled buffer handed to another stream by an event can be freed there, and comes back.
setup:
  - create: {name: producer, kind: stream}
  - create: {name: consumer, kind: stream}
steps:
  - create: {name: ready, kind: event}
  - alloc: {name: a, size: 64 MiB, kind: pooled, stream: producer}
  - record: {event: ready, stream: producer}
  - wait: {event: ready, stream: consumer}
  - free: {name: a, stream: consumer}
  - sync: consumer
  - expect: {used: 0}
  - destroy: ready
  - sync
