"""A double of the calls that memback makes to CuPy, but for `matmul` and `fft`."""

from types import SimpleNamespace

import standin_runtime as runtime

from . import cuda

__version__ = "9.1.0"
uint8 = None
fft = SimpleNamespace(config=SimpleNamespace(get_plan_cache=list))
default_pool = cuda.MemoryPool()


class ndarray:
    def __init__(self, shape, dtype, memptr):
        self.size, self.data = shape, memptr

    def fill(self, byte):
        runtime.fill_by_kernel(self.data.ptr, self.size, byte)

    def get(self, stream=None):
        return runtime.download(self.data.ptr, self.size)


def asarray(array):
    """It goes through a pinned block. The stand-in's streams are never busy, and its pools never reuse."""
    copy, staging = ndarray(len(array), uint8, default_pool.malloc(len(array))), cuda.alloc_pinned_memory(len(array))
    runtime.upload(copy.data.ptr, array)
    del staging
    return copy


def get_default_memory_pool():
    return default_pool


def get_default_pinned_memory_pool():
    return SimpleNamespace(free_all_blocks=cuda.pinned_cache.empty)
