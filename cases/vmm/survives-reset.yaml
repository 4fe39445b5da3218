about: A VMM handle is not freed by a context reset, and can still be released after one.
steps:
  - create: {name: h, kind: handle, size: 128 MiB}
  - reset
  - expect: {device: at least 128 MiB}
  - destroy: h
