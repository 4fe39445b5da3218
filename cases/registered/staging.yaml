about: Mapped, portable registered memory carries data both ways, and is released.
steps:
  - alloc: {name: a, size: 8 MiB, kind: registered, flags: [portable, mapped]}
  - alloc: {name: card, size: 8 MiB}
  - touch: card
  - copy: {from: card, to: a}
  - verify: a
  - touch: a
  - copy: {from: a, to: card}
  - verify: card
  - free: [a, card]
