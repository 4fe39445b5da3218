"""The few driver calls that look at a framework's memory from outside."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from functools import cached_property

BUFFER_ID = 7
CONCURRENT_MANAGED_ACCESS = 89
JIT_COMPILER_NOT_FOUND = 221
# CALL_REQUIRES_NEWER_DRIVER and NOT_SUPPORTED.
UNSUPPORTED = (36, 801)
CHUNK = 16 << 20
# memback puts the text of its stock kernels here.
STOCK_PTX = "@STOCK_PTX@"


class UnsupportedError(Exception):
    """The driver or the framework cannot do this, so the case is skipped."""


class CallError(Exception):
    """A CUDA call returned an error code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Driver:
    def __init__(self) -> None:
        self.device = c_int()
        self.contexts: dict[int, c_void_p] = {}
        self.modules: dict[int, c_void_p | None] = {}

    @cached_property
    def library(self) -> ctypes.CDLL:
        return ctypes.CDLL("libcuda.so.1")

    def call(self, name: str, *arguments: object) -> None:
        function = getattr(self.library, name, None)
        if function is None:
            raise UnsupportedError(f"this driver has no {name}")
        code = function(*arguments)
        if code in UNSUPPORTED:
            raise UnsupportedError(f"{name} is not supported here")
        if code:
            raise CallError(code, f"{name} returned error {code}")

    def count(self) -> int:
        """How many GPUs this process can see."""
        count = c_int()
        self.call("cuInit", 0)
        self.call("cuDeviceGetCount", byref(count))
        return count.value

    def ordinal_of(self, uuid: str) -> int:
        """This process may see fewer GPUs than memback does, so their ordinals can differ."""
        # The newer call came with CUDA 11.4, and differs only under MIG.
        get_uuid = "cuDeviceGetUuid_v2" if hasattr(self.library, "cuDeviceGetUuid_v2") else "cuDeviceGetUuid"
        device, found = c_int(), ctypes.create_string_buffer(16)
        for ordinal in range(self.count()):
            self.call("cuDeviceGet", byref(device), ordinal)
            self.call(get_uuid, found, device)
            if found.raw.hex() == uuid[4:].replace("-", ""):
                return ordinal
        raise RuntimeError(f"the framework cannot see {uuid}")

    def select(self, ordinal: int) -> None:
        """Makes a GPU's primary context current."""
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(self.device), ordinal)
        if ordinal not in self.contexts:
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

    def total_bytes(self) -> int:
        total = c_size_t()
        self.call("cuDeviceTotalMem_v2", byref(total), self.device)
        return total.value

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
        calls = {"pinned": "cuMemFreeHost", "registered": "cuMemHostUnregister"}
        self.call(calls.get(kind, "cuMemFree_v2"), c_uint64(address))

    def memset(self, address: int, size: int, byte: int) -> None:
        self.call("cuMemsetD8_v2", c_uint64(address), c_ubyte(byte), c_size_t(size))

    def touch_managed(self, address: int, size: int, byte: int) -> None:
        """A kernel's first touch puts managed memory on the device. Where a memset puts it is not documented."""
        if self.stock_module():
            self.launch("touch", (address, size, byte), blocks=1024, threads=256)
            return
        self.memset(address, size, byte)
        if self.can_prefetch():
            self.prefetch(address, size, "device")

    def launch(
        self, name: str, values: tuple[int, int, int], blocks: int = 1, threads: int = 1, stream: int = 0
    ) -> None:
        """Starts a stock kernel, and does not wait."""
        module, kernel = self.stock_module(), c_void_p()
        if not module:
            raise UnsupportedError("this driver has no PTX compiler")
        self.call("cuModuleGetFunction", byref(kernel), module, name.encode())
        words = [c_uint64(value) for value in values]
        arguments = (c_void_p * len(words))(*map(ctypes.addressof, words))
        grid, block, shared_bytes = (blocks, 1, 1), (threads, 1, 1), 0
        self.call("cuLaunchKernel", kernel, *grid, *block, shared_bytes, c_void_p(stream), arguments, None)

    def stock_module(self) -> c_void_p | None:
        """None if the driver has no PTX compiler."""
        if self.device.value not in self.modules:
            module = c_void_p()
            try:
                self.call("cuModuleLoadData", byref(module), STOCK_PTX.encode())
            except CallError as error:
                if error.code != JIT_COMPILER_NOT_FOUND:
                    raise
            self.modules[self.device.value] = module if module.value else None
        return self.modules[self.device.value]

    def can_prefetch(self) -> bool:
        value = c_int()
        self.call("cuDeviceGetAttribute", byref(value), CONCURRENT_MANAGED_ACCESS, self.device)
        return bool(value.value)

    def copy(self, source: int, target: int, size: int) -> None:
        self.call("cuMemcpy", c_uint64(target), c_uint64(source), c_size_t(size))

    def upload(self, address: int, size: int, byte: int) -> None:
        """Fills a buffer from pageable memory."""
        pageable = ctypes.create_string_buffer(bytes([byte]) * min(size, CHUNK))
        for offset in range(0, size, CHUNK):
            self.copy(ctypes.addressof(pageable), address + offset, min(CHUNK, size - offset))

    def holds(self, address: int, size: int, byte: int) -> bool:
        """Copies all of a buffer to pageable memory, and says whether every byte is `byte`."""
        pageable = bytearray(min(size, CHUNK))
        target = (c_ubyte * len(pageable)).from_buffer(pageable)
        expected, intact = bytes([byte]) * len(pageable), True
        for offset in range(0, size, CHUNK):
            length = min(CHUNK, size - offset)
            self.copy(address + offset, ctypes.addressof(target), length)
            intact &= pageable.startswith(memoryview(expected)[:length])
        return intact

    def prefetch(self, address: int, size: int, to: str) -> None:
        target = self.device if to == "device" else c_int(-1)
        self.call("cuMemPrefetchAsync", c_uint64(address), c_size_t(size), target, c_void_p())
