"""A tiny Flax regressor that seems to need gigabytes. (The share is scaled down from the default 75%.)"""

import os
import sys

FIXED = sys.argv[1:] == ["fixed"]
os.environ.pop("XLA_CLIENT_MEM_FRACTION", None)
os.environ.pop("XLA_PYTHON_CLIENT_ALLOCATOR", None)
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "true"
os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.005" if FIXED else "0.025"  # HOLDER

import flax.linen as nn
import jax
import numpy as np
import optax


class Regressor(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(nn.relu(nn.Dense(128)(x)))[:, 0]


def loss_of(params, x, y):
    return ((model.apply(params, x) - y) ** 2).mean()


@jax.jit
def update(params, state, x, y):
    loss, grads = jax.value_and_grad(loss_of)(params, x, y)
    changes, state = optimizer.update(grads, state, params)
    return optax.apply_updates(params, changes), state, loss


def figures():
    stats = jax.devices()[0].memory_stats()
    return f"{stats['bytes_in_use'] >> 20}/{stats.get('pool_bytes', stats['bytes_limit']) >> 20}"


rng = np.random.default_rng(0)
table = rng.normal(size=(20480, 32)).astype(np.float32)
target = np.tanh(table[:, :4].sum(1))
model, optimizer, validate = Regressor(), optax.adam(1e-3), jax.jit(loss_of)
held_out = jax.device_put((table[-256:], target[-256:]))  # LEAK
params = jax.jit(model.init)(jax.random.key(0), held_out[0])
state, seen = jax.jit(optimizer.init)(params), [figures()]
for epoch in range(8):
    for rows in rng.permutation(len(table) - 256).reshape(-1, 256):
        params, state, loss = update(params, state, table[rows], target[rows])
    print(f"epoch {epoch} train {float(loss):.4f} validation {float(validate(params, *held_out)):.4f}")
    seen.append(figures())
print(
    f"truth: in_use/pool MiB start={seen[0]} middle={seen[4]} end={seen[-1]} "
    f"peak={jax.devices()[0].memory_stats()['peak_bytes_in_use'] >> 20}"
)
