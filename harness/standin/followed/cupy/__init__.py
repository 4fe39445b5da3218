"""A double of the part of CuPy that the agent follows: an allocator that can be replaced."""

from ctypes import CDLL, byref, c_size_t, c_uint64
from types import SimpleNamespace

spare = []


class PooledMemory:
    def __init__(self):
        if not spare:
            segment = c_uint64()
            CDLL("libcuda.so.1").cuMemAlloc_v2(byref(segment), c_size_t(2 << 20))
            spare.extend(range(segment.value, segment.value + (2 << 20), 512))
        self.ptr, self.size = spare.pop(), 512

    def __del__(self):
        spare.append(self.ptr)


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(f"Out of memory allocating {size} bytes")


def malloc(size):
    return SimpleNamespace(mem=PooledMemory())


def empty():
    return allocators[-1](512)


allocators = [malloc]
cuda = SimpleNamespace(set_allocator=allocators.append, get_allocator=lambda: allocators[-1], get_device_id=lambda: 0)
cuda.memory = SimpleNamespace(OutOfMemoryError=OutOfMemoryError)
