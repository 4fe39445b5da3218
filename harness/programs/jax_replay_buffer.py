"""A fast jitted loop puts every state in a replay buffer. The fix gives the buffer a size."""

import collections
import os
import sys

os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.03"

import jax
import jax.numpy as jnp

advance = jax.jit(lambda state: jnp.sin(state) + 1)
replay = collections.deque(maxlen=50 if "fixed" in sys.argv else None)
state = jnp.zeros((64, 256))
for _ in range(5000):
    state = advance(state)  # LEAK
    replay.append(state.block_until_ready())
