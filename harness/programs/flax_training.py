"""Trains a Flax model with Optax. The leak keeps each step's loss on the device."""

import os
import sys

os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.03"

import jax
import optax
from flax import linen
from flax.training.train_state import TrainState

model = linen.Sequential([linen.Dense(64), linen.relu, linen.Dense(256)])
batch = jax.random.normal(jax.random.key(0), (32, 256))
state = TrainState.create(apply_fn=model.apply, params=model.init(jax.random.key(1), batch), tx=optax.adam(1e-3))


@jax.jit
def train(state, batch):
    loss, gradients = jax.value_and_grad(lambda params: ((model.apply(params, batch) - batch) ** 2).mean())(
        state.params
    )
    return state.apply_gradients(grads=gradients), loss


losses = []
for _ in range(2000):
    state, loss = train(state, batch)  # LEAK
    losses.append(float(loss) if "fixed" in sys.argv else loss)
print(f"{losses[0]:.3f}")
