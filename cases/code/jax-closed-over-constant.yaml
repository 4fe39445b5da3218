about: An array that the branches of a compiled `cond` close over goes with the function.
source: https://github.com/jax-ml/jax/issues/12719
allocators: [jax]
code: jax_constants.py
ends: no-growth
steps:
  - call: {function: branch_on_a_constant, args: [4 KiB]}
