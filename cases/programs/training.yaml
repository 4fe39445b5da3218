about: Training with gradient checkpointing does not grow, and keeps to its stored peak.
tags: [program]
allocators: [torch]
program: [python, training.py]
