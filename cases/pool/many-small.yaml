about: Thousands of small pooled buffers, freed in no order, leave the pool empty.
steps:
  - alloc: {name: pages, size: 16 KiB, kind: pooled, count: 4000}
  - expect: {used: at least 64000 KiB}
  - free: {name: pages, order: shuffled}
  - sync
  - expect: {used: 0}
