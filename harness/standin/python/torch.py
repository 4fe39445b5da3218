"""Stands where PyTorch would, so that tests can make a library misbehave. It says nothing about PyTorch.

STANDIN_MISCHIEF is what an allocation of 13 MiB does: raise, segfault or hang.
"""

import contextlib
import ctypes
import os
import time
from types import SimpleNamespace

print("chatter while importing")
driver = ctypes.CDLL("libcuda.so.1")
__version__ = os.environ.get("STANDIN_VERSION", "9.1.0+standin")
version = SimpleNamespace(cuda="12.8")
uint8 = None
live, cached = {}, {}


class Tensor:
    is_cuda = False

    def __init__(self, address):
        self.address = address

    def data_ptr(self):
        return self.address

    def __del__(self):
        cached[self.address] = live.pop(self.address)


def misbehave(how):
    if how == "raise":
        raise ValueError("a bug in the library")
    if how == "segfault":
        ctypes.string_at(0)
    if how == "hang":
        time.sleep(600)


def empty(size, dtype, device):
    os.write(1, b"chatter from C\n")
    assert "PYTORCH_NO_CUDA_MEMORY_CACHING" not in os.environ, "an inherited setting was not scrubbed"
    if size == 13 << 20:
        misbehave(os.environ.get("STANDIN_MISCHIEF"))
    address = ctypes.c_uint64()
    if driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)):
        raise RuntimeError("CUDA out of memory")
    live[address.value] = size
    return Tensor(address.value)


def empty_cache():
    while cached:
        driver.cuMemFree_v2(ctypes.c_uint64(cached.popitem()[0]))


def stats(gpu):
    used, kept = sum(live.values()), sum(cached.values())
    return {"allocated_bytes": {"all": {"current": used}}, "reserved_bytes": {"all": {"current": used + kept}}}


cuda = SimpleNamespace(
    init=lambda: None,
    set_device=lambda gpu: None,
    stream=contextlib.nullcontext,
    Stream=lambda: SimpleNamespace(cuda_stream=99),
    empty_cache=empty_cache,
    memory_stats_as_nested_dict=stats,
)
_C = SimpleNamespace(_cuda_clearCublasWorkspaces=lambda: None)
backends = SimpleNamespace(cuda=SimpleNamespace(cufft_plan_cache=[[], []]))
