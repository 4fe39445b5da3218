about: A compiled training step does not grow, and keeps to its stored peak.
tags: [program]
allocators: [jax]
# Autotuning picks kernels by their times, and each has a workspace of its own.
env: {XLA_FLAGS: --xla_gpu_autotune_level=0}
program: [python, jax_training.py]
