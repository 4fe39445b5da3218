about: A quarter of the card comes back, whatever the card's size.
tags: [large]
steps:
  - alloc: {name: a, size: 25%}
  - touch: a
  - expect: {device: at least 25%}
  - free: a
