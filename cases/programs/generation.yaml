about: The cache of keys and values of each request comes back, and the peak stays as it is stored.
tags: [program]
allocators: [torch]
program: [python, generation.py]
