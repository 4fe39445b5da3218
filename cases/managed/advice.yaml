about: Advice on managed memory does not keep it from coming back.
steps:
  - alloc: {name: read, size: 128 MiB, kind: managed}
  - alloc: {name: far, size: 128 MiB, kind: managed}
  - advise: {name: read, advice: read-mostly}
  - advise: {name: read, advice: prefer-device}
  - advise: {name: far, advice: prefer-host}
  - advise: {name: far, advice: accessed-by-device}
  - touch: [read, far]
  - verify: [read, far]
  - free: [read, far]
