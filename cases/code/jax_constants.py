"""Code from a report on the constants that JAX's compiled branches close over."""

import jax
import jax.numpy as jnp


def branch_on_a_constant(size: int) -> None:
    constant = jnp.ones(size, jnp.uint8)

    @jax.jit
    def choose(switch: jax.Array) -> jax.Array:
        return jax.lax.cond(switch, lambda: constant[0], lambda: constant[-1])

    choose(True).block_until_ready()
