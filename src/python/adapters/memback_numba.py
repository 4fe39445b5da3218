"""Numba, which queues its frees."""

from __future__ import annotations

import mmap
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from typing import Any

import numba
import numpy
from memback_adapter import Adapter
from memback_driver import CallError
from numba import cuda

ALREADY_REGISTERED = 712


def versions() -> str:
    """Where numba-cuda is installed, it takes the place of Numba's own `numba.cuda`."""
    if getattr(cuda, "implementation", None) == "NVIDIA":
        return f"{numba.__version__} with numba-cuda {import_module('numba_cuda').__version__}"
    return str(numba.__version__)


class Library(Adapter):
    version = versions()

    def select(self, gpu: int) -> None:
        cuda.select_device(gpu)

    def alloc(self, size: int, kind: str, stream: Any) -> tuple[Any, int]:
        if kind == "device":
            array = cuda.device_array(size, numpy.uint8, stream=stream or 0)
            return array, array.__cuda_array_interface__["data"][0]
        array = (cuda.pinned_array if kind == "pinned" else cuda.managed_array)(size, numpy.uint8)
        return array, array.ctypes.data

    def upload(self, array: Any, stream: Any, blocking: bool) -> tuple[Any, int]:
        # A copy waits unless it is given a stream.
        copy = cuda.to_device(array, stream=stream or (0 if blocking else cuda.default_stream()))
        if stream and blocking:
            stream.synchronize()
        return copy, copy.__cuda_array_interface__["data"][0]

    def download(self, owner: Any, stream: Any, blocking: bool) -> None:
        stream = stream or cuda.default_stream()
        owner.copy_to_host(stream=stream)
        if blocking:
            stream.synchronize()

    def register(self, pages: mmap.mmap, address: int) -> Callable[[], object]:
        within = ExitStack()
        try:
            within.enter_context(cuda.pinned(numpy.frombuffer(pages, numpy.uint8)))
        except Exception as error:
            # The class of the error differs from release to release, and its name for this does not.
            if "ALREADY_REGISTERED" in str(error):
                raise CallError(ALREADY_REGISTERED, str(error)) from None
            raise
        return within.close

    def trim(self, cache: str | None) -> None:
        # One queue holds every kind of memory; the other holds streams, events and modules.
        context = cuda.current_context()
        if cache in (None, "device", "managed", "pinned"):
            context.memory_manager.deallocations.clear()
        if cache is None:
            context.deallocations.clear()

    def create_stream(self) -> tuple[Any, int]:
        stream = cuda.stream()
        return stream, int(getattr(stream.handle, "value", stream.handle))

    def reset(self) -> None:
        cuda.current_context().reset()
        # The reset leaves pinned arrays and streams to their owners, but it ends their names in the case.
        self.drop_all_on_this_gpu()
        self.trim(None)
