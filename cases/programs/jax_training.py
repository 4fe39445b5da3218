"""Trains a small network by gradient descent, in one compiled step."""

import jax
import jax.numpy as jnp

WIDTH = 2048


def loss_of(weights: list[jax.Array], batch: jax.Array) -> jax.Array:
    for matrix in weights:
        batch = jnp.tanh(batch @ matrix)
    return jnp.mean(batch**2)


@jax.jit
def step(weights: list[jax.Array], batch: jax.Array) -> tuple[list[jax.Array], jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    return [matrix - 0.01 * gradient for matrix, gradient in zip(weights, gradients, strict=True)], loss


def main() -> None:
    weights = [jnp.full((WIDTH, WIDTH), 1 / WIDTH) for _ in range(4)]
    for number in range(40):
        weights, loss = step(weights, jnp.full((4096, WIDTH), number / 40))
        print(float(loss))


main()
