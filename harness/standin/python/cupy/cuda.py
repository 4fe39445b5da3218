"""CuPy's devices, streams and pools. Which device each call acts on is as in CuPy's `cuda/memory.pyx`."""

from collections import defaultdict
from ctypes import byref, c_size_t, c_uint64, c_void_p

import standin_runtime as runtime

RELEASE_THRESHOLD, RESERVED, USED = 4, 5, 7
malloc_managed = runtime.malloc_managed
pinned_cache = runtime.Cache(runtime.malloc_host, runtime.free_host)


def set_allocator(allocator):
    pass


def alloc_pinned_memory(size):
    return runtime.Block(pinned_cache, size)


class Device:
    def __init__(self, device):
        self.id = device

    def use(self):
        runtime.set_device(self.id)


class Stream:
    def __init__(self):
        self.ptr = runtime.made_by("cuStreamCreate", 0)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


class MemoryPool:
    """It has a cache for each device, and every method acts on the current device's alone."""

    def __init__(self, allocator=runtime.malloc):
        self.caches = defaultdict(lambda: runtime.Cache(allocator, runtime.free))

    def cache(self):
        return self.caches[runtime.get_device()]

    def malloc(self, size):
        return runtime.Block(self.cache(), size)

    def free_all_blocks(self):
        self.cache().empty()

    def used_bytes(self):
        return self.cache().used()

    def total_bytes(self):
        return self.cache().reserved()


class MemoryAsync:
    def __init__(self, size):
        self.ptr = runtime.made_by("cuMemAllocAsync", c_size_t(size), None)

    def __del__(self):
        runtime.call("cuMemFreeAsync", c_uint64(self.ptr), None)


class MemoryAsyncPool:
    """Making one selects each visible device in turn, and lifts the release threshold of its pool."""

    def __init__(self):
        self.pools = []
        outer = runtime.get_device()
        for device in range(runtime.device_count()):
            runtime.set_device(device)
            pool = c_void_p(runtime.made_by("cuDeviceGetDefaultMemPool", device))
            runtime.call("cuMemPoolSetAttribute", pool, RELEASE_THRESHOLD, byref(c_uint64(2**64 - 1)))
            self.pools.append(pool)
        runtime.set_device(outer)

    def attribute(self, which):
        value = c_uint64()
        runtime.call("cuMemPoolGetAttribute", self.pools[runtime.get_device()], which, byref(value))
        return value.value

    def malloc(self, size):
        return MemoryAsync(size)

    def free_all_blocks(self):
        runtime.call("cuStreamSynchronize", None)
        runtime.call("cuMemPoolTrimTo", self.pools[runtime.get_device()], c_size_t(0))

    def used_bytes(self):
        return self.attribute(USED)

    def total_bytes(self):
        return self.attribute(RESERVED)
