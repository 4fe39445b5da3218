"""JAX without preallocation. The environment picks its allocator: BFC or `platform`."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from memback_adapter import Adapter


class Library(Adapter):
    version = str(jax.__version__)

    def select(self, gpu: int) -> None:
        # Left alone, JAX makes a context on every GPU.
        jax.config.update("jax_cuda_visible_devices", str(gpu))
        self.device = jax.devices("cuda")[0]
        self.driver.select(gpu)

    def alloc(self, size: int, kind: str, stream: Any) -> tuple[Any, int]:
        array = jnp.empty(size, jnp.uint8, device=self.device).block_until_ready()
        return array, array.unsafe_buffer_pointer()

    def trim(self, cache: str | None) -> None:
        # JAX cannot be told to give memory back. Compiled programs are all that it will drop.
        if cache in (None, "workspaces"):
            jax.clear_caches()

    def usage(self) -> tuple[int, int] | None:
        stats = self.device.memory_stats() or {}
        return (stats["bytes_in_use"], stats["pool_bytes"]) if "pool_bytes" in stats else None

    def call(self, name: str, stream: Any) -> None:
        matrix = jnp.ones((1024, 1024), jnp.complex64, device=self.device)
        (matrix @ matrix if name == "matmul" else jnp.fft.fft(matrix)).block_until_ready()
