"""CuPy, with its own pool or the stream-ordered one."""

from __future__ import annotations

from contextlib import nullcontext
from functools import cached_property
from typing import Any

import cupy
from memback_adapter import Adapter, Message
from memback_driver import UnsupportedError


def never_freed(size: int) -> Any:
    """The planted fault `pool-forgets`: blocks that the pool can drop, and that nothing then frees."""
    memory = cupy.cuda.UnownedMemory(cupy.cuda.runtime.malloc(size), size, None, cupy.cuda.Device().id)
    return cupy.cuda.MemoryPointer(memory, 0)


class Library(Adapter):
    version = str(cupy.__version__)

    @cached_property
    def pools(self) -> dict[str, Any]:
        if self.forgets:
            device = cupy.cuda.MemoryPool(never_freed)
        elif self.allocator == "cupy-async":
            device = self.async_pool()
        else:
            device = cupy.get_default_memory_pool()
        cupy.cuda.set_allocator(device.malloc)
        # A pool allocates nothing until it is asked to.
        return {"device": device, "managed": cupy.cuda.MemoryPool(cupy.cuda.malloc_managed)}

    def async_pool(self) -> Any:
        # Making it visits each GPU that the process can see, and leaves a context there.
        if self.confined_to and self.driver.count() > len(self.confined_to):
            raise UnsupportedError(
                "something started CUDA early, so MemoryAsyncPool would use GPUs that are not locked"
            )
        return cupy.cuda.MemoryAsyncPool()

    def select(self, gpu: int) -> None:
        cupy.cuda.Device(gpu).use()

    def alloc(self, size: int, kind: str, stream: Any) -> tuple[Any, int]:
        if kind == "pinned":
            memory = cupy.cuda.alloc_pinned_memory(size)
            return memory, memory.ptr
        with stream or nullcontext():
            array = cupy.ndarray(size, cupy.uint8, self.pools[kind].malloc(size))
        return array, array.data.ptr

    def fill(self, owner: Any, buffer: Message, byte: int) -> None:
        if isinstance(owner, cupy.ndarray):
            owner.fill(byte)
        else:
            super().fill(owner, buffer, byte)

    def trim(self, cache: str | None) -> None:
        if cache in (None, "workspaces"):
            cupy.fft.config.get_plan_cache().clear()
        for kind, pool in self.pools.items():
            if cache in (None, kind):
                pool.free_all_blocks()
        if cache in (None, "pinned"):
            cupy.get_default_pinned_memory_pool().free_all_blocks()

    def usage(self) -> tuple[int, int] | None:
        pools = self.pools.values()
        return sum(pool.used_bytes() for pool in pools), sum(pool.total_bytes() for pool in pools)

    def create_stream(self) -> tuple[Any, int]:
        stream = cupy.cuda.Stream()
        return stream, stream.ptr

    def call(self, name: str, stream: Any) -> None:
        with stream or nullcontext():
            matrix = cupy.ones((1024, 1024), cupy.complex64)
            if name == "matmul":
                cupy.matmul(matrix, matrix)
            else:
                cupy.fft.fft(matrix)
