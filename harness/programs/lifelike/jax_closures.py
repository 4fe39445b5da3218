"""A search compiles a function over each candidate's table, and keeps the function for the report.

The mechanism is that of jax-ml/jax#11448.
"""

import os
import sys

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np

rng, results = np.random.default_rng(0), []


def try_candidate():
    table = jax.device_put(rng.normal(size=(1024, 512)).astype(np.float32))  # LEAK
    score = jax.jit(lambda shift: ((table[:8] - shift) ** 2).mean())
    best = min(float(score(shift)) for shift in np.linspace(-1, 1, 20, dtype=np.float32))
    results.append(best if sys.argv[1:] == ["fixed"] else (best, score))  # HOLDER


for _ in range(20):
    try_candidate()
print(len(results), "candidates")
