about: Each cuFFT plan takes memory of its own, which comes back when the plan is destroyed.
source: https://github.com/pytorch/pytorch/issues/94893
tags: [report]
setup:
  - repeat: {for: {points: [100_003, 100_019, 100_043]}, steps: [create: {name: first, kind: cufft, size: $points}]}
  - destroy: first
steps:
  - repeat: {for: {points: [100_003, 100_019, 100_043]}, steps: [create: {name: plans, kind: cufft, size: $points}]}
  - expect: {device: at least 6 MiB}
  - destroy: plans
