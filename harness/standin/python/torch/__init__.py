"""A double of the calls that memback makes to PyTorch. Tests can also make it misbehave.

STANDIN_MISCHIEF is what an allocation of 13 MiB does: raise, segfault or hang.
"""

import contextlib
import ctypes
import os
import time
from collections import defaultdict
from types import SimpleNamespace

import standin_runtime as runtime

from . import version

print("chatter while importing")
__version__ = os.environ.get("STANDIN_VERSION", version.__version__)
uint8 = None
device_caches = defaultdict(lambda: runtime.Cache(runtime.malloc, runtime.free))
pinned_cache = runtime.Cache(runtime.malloc_host, runtime.free_host)


class Tensor:
    def __init__(self, block, is_cuda):
        self.block, self.is_cuda = block, is_cuda

    def data_ptr(self):
        return self.block.ptr

    def fill_(self, byte):
        runtime.fill_by_kernel(self.block.ptr, self.block.size, byte)


def misbehave(how):
    if how == "raise":
        raise ValueError("a bug in the library")
    if how == "segfault":
        ctypes.string_at(0)
    if how == "hang":
        time.sleep(600)


def empty(size, dtype, device=None, pin_memory=False):
    os.write(1, b"chatter from C\n")
    assert "PYTORCH_NO_CUDA_MEMORY_CACHING" not in os.environ, "an inherited setting was not scrubbed"
    if size == 13 << 20:
        misbehave(os.environ.get("STANDIN_MISCHIEF"))
    cache = pinned_cache if pin_memory else device_caches[runtime.get_device()]
    return Tensor(runtime.Block(cache, size), is_cuda=not pin_memory)


def empty_cache():
    """PyTorch empties the caches of all devices, not only the current one's."""
    for cache in device_caches.values():
        cache.empty()


def stats(device):
    used, reserved = device_caches[device].used(), device_caches[device].reserved()
    return {"allocated_bytes": {"all": {"current": used}}, "reserved_bytes": {"all": {"current": reserved}}}


cuda = SimpleNamespace(
    init=lambda: None,
    set_device=runtime.set_device,
    stream=contextlib.nullcontext,
    Stream=lambda: SimpleNamespace(cuda_stream=99),
    empty_cache=empty_cache,
    memory_stats_as_nested_dict=stats,
)
backends = SimpleNamespace(cuda=SimpleNamespace(cufft_plan_cache=[[], []]))
_C = SimpleNamespace(_cuda_clearCublasWorkspaces=lambda: None)
if [int(part) for part in __version__.split(".")[:2]] >= [2, 5]:
    _C._host_emptyCache = pinned_cache.empty
