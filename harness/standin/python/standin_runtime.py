"""What the doubles of the frameworks use in place of the CUDA runtime."""

import ctypes
import threading
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

driver = ctypes.CDLL("libcuda.so.1")
thread = threading.local()


def call(name, *arguments):
    code = getattr(driver, name)(*arguments)
    if code:
        raise RuntimeError("CUDA out of memory" if code == 2 else f"{name} returned {code}")


def made_by(name, *arguments):
    """The address or handle that a call writes to its first argument."""
    out = c_uint64()
    call(name, byref(out), *arguments)
    return out.value


def device_count():
    count = c_int()
    call("cuInit", 0)
    call("cuDeviceGetCount", byref(count))
    return count.value


def get_device():
    return getattr(thread, "device", 0)


def set_device(device):
    """Like cudaSetDevice from CUDA 12 on, this makes the device's context."""
    if device >= device_count():
        raise RuntimeError("invalid device ordinal")
    call("cuCtxSetCurrent", c_void_p(made_by("cuDevicePrimaryCtxRetain", device)))
    thread.device = device


def malloc(size):
    return made_by("cuMemAlloc_v2", c_size_t(size))


def malloc_managed(size):
    return made_by("cuMemAllocManaged", c_size_t(size), 1)


def malloc_host(size):
    return made_by("cuMemHostAlloc", c_size_t(size), 0)


def free(address):
    call("cuMemFree_v2", c_uint64(address))


def free_host(address):
    call("cuMemFreeHost", c_uint64(address))


def register(address, size, flags):
    """Returns the driver's code, as the runtime does."""
    return driver.cuMemHostRegister_v2(c_uint64(address), c_size_t(size), flags)


def unregister(address):
    return driver.cuMemHostUnregister(c_uint64(address))


def upload(address, array):
    call("cuMemcpyHtoD_v2", c_uint64(address), bytes(array), c_size_t(len(array)))


def download(address, size):
    array = ctypes.create_string_buffer(size)
    call("cuMemcpyDtoH_v2", array, c_uint64(address), c_size_t(size))
    return array


def current_stream():
    return getattr(thread, "stream", 0)


@contextmanager
def on_stream(handle):
    outer, thread.stream = current_stream(), handle
    try:
        yield
    finally:
        thread.stream = outer


def begin_capture():
    call("cuStreamBeginCapture_v2", c_void_p(current_stream()), 0)


class Graph:
    """Ends the capture of the current stream."""

    handle = None

    def __init__(self):
        graph = c_void_p()
        call("cuStreamEndCapture", c_void_p(current_stream()), byref(graph))
        self.handle = c_void_p(made_by("cuGraphInstantiateWithFlags", graph, c_uint64(0)))

    def launch(self, stream=None):
        call("cuGraphLaunch", self.handle, None)

    def __del__(self):
        if self.handle:
            call("cuGraphExecDestroy", self.handle)


def fill_by_kernel(address, size, byte):
    """The stand-in knows a kernel by the text at which its handle points."""
    values = [c_uint64(address), c_uint64(size), c_uint64(byte)]
    arguments = (c_void_p * 3)(*map(ctypes.addressof, values))
    call("cuLaunchKernel", b".entry touch(", 1, 1, 1, 1, 1, 1, 0, c_void_p(current_stream()), arguments, None)


class Cache:
    """Keeps what is freed until it is emptied. Unlike the real caches, it neither rounds nor reuses."""

    def __init__(self, allocate, release):
        self.allocate, self.release = allocate, release
        self.live, self.kept = {}, {}

    def used(self):
        return sum(self.live.values())

    def reserved(self):
        return self.used() + sum(self.kept.values())

    def empty(self):
        while self.kept:
            self.release(self.kept.popitem()[0])


class Block:
    """Memory from a cache, to which it goes back when it is dropped."""

    ptr = None

    def __init__(self, cache, size):
        self.cache, self.size = cache, size
        self.ptr = cache.allocate(size)
        cache.live[self.ptr] = size

    def __del__(self):
        if self.ptr:
            self.cache.kept[self.ptr] = self.cache.live.pop(self.ptr)
