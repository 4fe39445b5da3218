"""A double of the calls that memback makes to PyTorch. Tests can also make it misbehave.

STANDIN_MISCHIEF is what an allocation of 13 MiB does: raise, segfault or hang.
"""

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


# The blocks that a busy stream is said to use, and the lengths that have a plan, each with its memory.
in_use_elsewhere = []
plans = {}
private_pools = []
capturing = []


class Tensor:
    def __init__(self, block, is_cuda):
        self.block, self.is_cuda = block, is_cuda

    def data_ptr(self):
        return self.block.ptr

    def fill_(self, byte):
        runtime.fill_by_kernel(self.block.ptr, self.block.size, byte)

    def record_stream(self, stream):
        in_use_elsewhere.append(self.block)

    def to(self, device, non_blocking):
        staging = runtime.Block(pinned_cache, self.block.size) if non_blocking else None
        return runtime.download(self.block.ptr, self.block.size), staging


class HostTensor:
    def __init__(self, array):
        self.array = array

    def to(self, device, non_blocking):
        tensor = empty(len(self.array), uint8)
        runtime.upload(tensor.data_ptr(), self.array)
        return tensor


from_numpy = HostTensor


class PrivatePool(runtime.Cache):
    """It reuses blocks, and is emptied only when no graph has it."""

    graphs = 0

    def take(self, size):
        address = next((address for address, kept in self.kept.items() if kept == size), None)
        self.kept.pop(address, None)
        return address or runtime.malloc(size)

    def empty(self):
        if not self.graphs:
            super().empty()


class CUDAGraph:
    """As in PyTorch 2.11, a graph whose capture has failed never lets go of its pool."""

    graph = None

    def capture_begin(self, pool):
        if not pool:
            pool = PrivatePool(None, runtime.free)
            pool.allocate = pool.take
            private_pools.append(pool)
        self.private = pool
        pool.graphs += 1
        capturing.append(pool)
        runtime.begin_capture()

    def capture_end(self):
        capturing.clear()
        self.graph = runtime.Graph()

    def pool(self):
        return self.private

    def replay(self):
        self.graph.launch()

    def __del__(self):
        if self.graph:
            self.private.graphs -= 1


class Plan:
    def __init__(self, points):
        self.address = runtime.malloc(points * 64)

    def __del__(self):
        runtime.free(self.address)


def ones(shape, device):
    return shape


def transform(shape):
    if shape not in plans:
        plans[shape] = Plan(shape[-1])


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
    cache = capturing[0] if capturing else cache
    return Tensor(runtime.Block(cache, size), is_cuda=not pin_memory)


def empty_cache():
    """PyTorch empties the caches of all devices, not only the current one's."""
    in_use_elsewhere.clear()
    for cache in [*device_caches.values(), *private_pools]:
        cache.empty()


def stats(device):
    caches = [device_caches[device], *private_pools]
    used, reserved = sum(cache.used() for cache in caches), sum(cache.reserved() for cache in caches)
    return {"allocated_bytes": {"all": {"current": used}}, "reserved_bytes": {"all": {"current": reserved}}}


cuda = SimpleNamespace(
    init=lambda: None,
    set_device=runtime.set_device,
    stream=lambda stream: runtime.on_stream(stream.cuda_stream if stream else 0),
    CUDAGraph=CUDAGraph,
    cudart=lambda: SimpleNamespace(cudaHostRegister=runtime.register, cudaHostUnregister=runtime.unregister),
    Stream=lambda: SimpleNamespace(cuda_stream=99),
    empty_cache=empty_cache,
    memory_stats_as_nested_dict=stats,
)
backends = SimpleNamespace(cuda=SimpleNamespace(cufft_plan_cache=[plans, plans]))
fft = SimpleNamespace(fft=transform)
_C = SimpleNamespace(_cuda_clearCublasWorkspaces=lambda: None)
if [int(part) for part in __version__.split(".")[:2]] >= [2, 5]:
    _C._host_emptyCache = pinned_cache.empty
