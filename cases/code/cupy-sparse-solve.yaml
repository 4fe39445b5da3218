about: Solving with a transposed factorisation gives back what cuSPARSE took for its analysis.
source: https://github.com/cupy/cupy/issues/6978
allocators: [cupy]
code: cupy_sparse.py
ends: no-growth
setup:
  - call: {function: factorise, args: [256], name: factors}
steps:
  - call: {function: solve_transposed, args: [factors]}
