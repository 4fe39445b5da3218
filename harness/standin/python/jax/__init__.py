"""A double of the calls that memback makes to JAX with its `platform` allocator, but for `matmul` and `fft`."""

from functools import cache
from types import SimpleNamespace

import standin_runtime as runtime

from . import numpy
from .version import _version

__version__ = _version
settings = {"jax_cuda_visible_devices": "all"}
config = SimpleNamespace(update=settings.__setitem__)


@cache
def devices(backend):
    """The first call makes a context on each device that the setting allows, as JAX's `xla_bridge.py` has it."""
    allowed = settings["jax_cuda_visible_devices"]
    ordinals = range(runtime.device_count()) if allowed == "all" else [int(part) for part in allowed.split(",")]
    for ordinal in ordinals:
        runtime.set_device(ordinal)
    return [SimpleNamespace(ordinal=ordinal, memory_stats=lambda: None) for ordinal in ordinals]


def device_put(array, device):
    copy = numpy.empty(len(array), numpy.uint8, device=device)
    runtime.upload(copy.address, array)
    return copy


def device_get(array):
    return array.copy_to_host_async()


def clear_caches():
    pass
