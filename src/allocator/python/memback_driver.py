"""The few driver calls that look at a framework's memory from outside."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from functools import cached_property

BUFFER_ID = 7
CHUNK = 16 << 20


class CallError(Exception):
    """A CUDA call returned an error code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Driver:
    def __init__(self) -> None:
        self.device = c_int()
        self.contexts: dict[int, c_void_p] = {}

    @cached_property
    def library(self) -> ctypes.CDLL:
        return ctypes.CDLL("libcuda.so.1")

    def call(self, name: str, *arguments: object) -> None:
        code = getattr(self.library, name)(*arguments)
        if code:
            raise CallError(code, f"{name} returned error {code}")

    def select(self, ordinal: int, uuid: str = "") -> None:
        """Makes a GPU's primary context current, once it is known to be the GPU that was locked."""
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(self.device), ordinal)
        if ordinal not in self.contexts:
            found = ctypes.create_string_buffer(16)
            self.call("cuDeviceGetUuid_v2", found, self.device)
            if uuid and found.raw.hex() != uuid[4:].replace("-", ""):
                raise RuntimeError(f"GPU {ordinal} of the framework is not {uuid}")
            self.contexts[ordinal] = c_void_p()
            self.call("cuDevicePrimaryCtxRetain", byref(self.contexts[ordinal]), self.device)
        self.call("cuCtxSetCurrent", self.contexts[ordinal])

    def sync(self, stream: int = 0) -> None:
        if stream:
            self.call("cuStreamSynchronize", c_void_p(stream))
        else:
            self.call("cuCtxSynchronize")

    def free_bytes(self) -> int:
        free, total = c_size_t(), c_size_t()
        self.call("cuMemGetInfo_v2", byref(free), byref(total))
        return free.value

    def buffer_id(self, address: int) -> int | None:
        found = c_uint64()
        code = self.library.cuPointerGetAttribute(byref(found), BUFFER_ID, c_uint64(address))
        return None if code else found.value

    def alloc(self, size: int, kind: str) -> int:
        address = c_uint64()
        if kind == "pinned":
            self.call("cuMemHostAlloc", byref(address), c_size_t(size), c_uint(0))
        elif kind == "managed":
            self.call("cuMemAllocManaged", byref(address), c_size_t(size), c_uint(1))
        else:
            self.call("cuMemAlloc_v2", byref(address), c_size_t(size))
        return address.value

    def free(self, address: int, kind: str) -> None:
        self.call("cuMemFreeHost" if kind == "pinned" else "cuMemFree_v2", c_uint64(address))

    def memset(self, address: int, size: int, byte: int) -> None:
        self.call("cuMemsetD8_v2", c_uint64(address), c_ubyte(byte), c_size_t(size))

    def copy(self, source: int, target: int, size: int) -> None:
        self.call("cuMemcpy", c_uint64(target), c_uint64(source), c_size_t(size))

    def upload(self, address: int, size: int, byte: int) -> None:
        """Fills a buffer from pageable memory."""
        pageable = ctypes.create_string_buffer(bytes([byte]) * min(size, CHUNK))
        for offset in range(0, size, CHUNK):
            self.copy(ctypes.addressof(pageable), address + offset, min(CHUNK, size - offset))

    def holds(self, address: int, size: int, byte: int) -> bool:
        """Copies all of a buffer to pageable memory, and says whether every byte is `byte`."""
        pageable = ctypes.create_string_buffer(min(size, CHUNK))
        intact = True
        for offset in range(0, size, CHUNK):
            length = min(CHUNK, size - offset)
            self.copy(address + offset, ctypes.addressof(pageable), length)
            intact &= ctypes.string_at(pageable, length) == bytes([byte]) * length
        return intact

    def prefetch(self, address: int, size: int, to: str) -> None:
        target = self.device if to == "device" else c_int(-1)
        self.call("cuMemPrefetchAsync", c_uint64(address), c_size_t(size), target, c_void_p())
