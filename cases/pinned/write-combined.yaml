about: Write-combined memory, which the host meter cannot see, is released by the driver's own word.
steps:
  - alloc: {name: a, size: 4 MiB, kind: pinned, flags: [write-combined]}
  - alloc: {name: card, size: 4 MiB}
  - touch: a
  - copy: {from: a, to: card}
  - verify: card
  - free: [a, card]
