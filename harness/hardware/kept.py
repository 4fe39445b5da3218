"""Leaves memory with one allocator, and applies the remedy when it is told to. usage: kept.py WAY

Each function works until its first `yield`, which gives the framework's own peak if it has one. Then comes the remedy.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

MIB = 1 << 20


def train(torch: Any) -> Any:
    model = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(8)]).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for rows in [256] * 20 + [32768] + [256] * 20:
        model(torch.randn(rows, 1024, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.cuda.synchronize()
    return model, optimizer


def torch_cache() -> Iterator[int]:
    import torch

    kept = train(torch)
    yield torch.cuda.max_memory_allocated()
    torch.cuda.empty_cache()
    yield len(kept)


def torch_fragment() -> Iterator[int]:
    """Its remedy is a variable, so it takes a second run."""
    import torch

    torch.empty(1024 * MIB, dtype=torch.uint8, device="cuda")
    small = torch.empty(16 * MIB, dtype=torch.uint8, device="cuda")
    torch.cuda.empty_cache()
    yield torch.cuda.max_memory_allocated()
    yield len(small)


def cupy_pool() -> Iterator[int]:
    import cupy

    kept, pool = cupy.ones(16 * MIB, cupy.uint8), cupy.get_default_memory_pool()
    arrays = [cupy.ones(200 * MIB, cupy.uint8) for _ in range(4)]
    peak = pool.used_bytes()
    del arrays
    yield peak
    pool.free_all_blocks()
    yield len(kept)


def jax_pool() -> Iterator[int]:
    """Its remedy is a variable, so it takes a second run."""
    import jax

    kept = jax.numpy.ones((4096, 1024))
    jax.jit(lambda it: jax.numpy.sort(it @ it.T).sum())(kept).block_until_ready()
    yield (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0)
    yield len(kept)


def numba_frees() -> Iterator[int]:
    from numba import cuda

    for _ in range(4):
        cuda.device_array(100 * MIB, "uint8")
    yield 0
    cuda.current_context().memory_manager.deallocations.clear()
    yield 0


if __name__ == "__main__":
    for figure in globals()[sys.argv[1]]():
        print(figure, flush=True)
        sys.stdin.readline()
