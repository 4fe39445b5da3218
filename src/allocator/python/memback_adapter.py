"""Carries out the protocol's operations. A framework fills in the parts that are its own."""

from __future__ import annotations

import ctypes
import os
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from memback_driver import CallError, Driver, UnsupportedError

Message = dict[str, Any]
OUT_OF_MEMORY = ("out of memory", "out_of_memory", "resource_exhausted", "cudaerrormemoryallocation")


class Adapter:
    version = ""

    def __init__(self, allocator: str, forgets: bool) -> None:
        self.allocator = allocator
        self.forgets = forgets
        self.driver = Driver()
        self.gpu = 0
        # The UUIDs of the GPUs that are locked for this case, if the machine has others too.
        self.confined_to: list[str] = []
        self.buffers: dict[int, Any] = {}
        self.streams: dict[int, Any] = {}
        # The GPU on which each buffer and stream was made, by its id or its handle.
        self.buffer_gpus: dict[int, int] = {}
        self.stream_gpus: dict[int, int] = {}
        self.threads: dict[int, ThreadPoolExecutor] = {}
        self.thread = 0
        # What answers the requests that concern a case's own code, if it has any.
        self.code: Callable[[Message], Message] | None = None

    def missing(self) -> str | None:
        """Why the library cannot use a GPU, if that shows without making a context."""
        return None

    def select(self, gpu: int) -> None:
        """Makes a GPU the library's current one on this thread."""

    def alloc(self, size: int, kind: str, stream: Any) -> tuple[Any, int]:
        """Returns the object that owns a new buffer, if any, and its address. Dropping the object frees it."""
        raise NotImplementedError

    def fill(self, owner: Any, buffer: Message, byte: int) -> None:
        """Writes to all of a buffer from the device."""
        write = self.driver.touch_managed if buffer["kind"] == "managed" else self.driver.memset
        write(buffer["address"], buffer["size"], byte)

    def trim(self, cache: str | None) -> None:
        """Empties one cache, or all."""

    def usage(self) -> tuple[int, int] | None:
        """The bytes that the library calls used and reserved."""
        return None

    def create_stream(self) -> tuple[Any, int]:
        """Returns a new stream and its handle. Dropping the object destroys it."""
        raise UnsupportedError(f"{self.allocator} has no streams")

    def call(self, name: str, stream: Any) -> None:
        """Runs a matmul or an FFT on arrays of its own, and drops them."""
        raise UnsupportedError(f"{self.allocator} has no {name}")

    def reset(self) -> None:
        raise UnsupportedError(f"{self.allocator} does not survive a context reset")

    def drop_all_on_this_gpu(self) -> None:
        self.buffers = {key: owner for key, owner in self.buffers.items() if self.buffer_gpus[key] != self.gpu}
        self.streams = {key: stream for key, stream in self.streams.items() if self.stream_gpus[key] != self.gpu}

    def confine(self, uuids: list[str]) -> None:
        """Hides every other GPU. The driver reads the variable when it starts, which is at the first `select`."""
        self.confined_to = uuids
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(uuids)

    def answer(self, request: Message) -> Message:
        """Carries out one request on the thread that is current, and turns errors into replies."""
        if request["op"] == "end_threads":
            while self.threads:
                self.threads.popitem()[1].shutdown()
            return {}
        if request["op"] == "thread":
            self.thread = request["index"]
            if self.thread and self.thread not in self.threads:
                self.threads[self.thread] = ThreadPoolExecutor(max_workers=1)
            request = {"op": "select", "gpu": self.gpu, "uuid": ""}
        if self.thread:
            return self.threads[self.thread].submit(self.guarded, request).result()
        return self.guarded(request)

    def guarded(self, request: Message) -> Message:
        try:
            return self.apply(request)
        except UnsupportedError as error:
            return {"error": "unsupported", "message": str(error)}
        except CallError as error:
            return {"error": "call", "code": error.code, "message": str(error)}
        except Exception as error:
            message = f"{type(error).__name__}: {error}"
            if any(words in message.lower() for words in OUT_OF_MEMORY):
                return {"error": "call", "code": 2, "message": message}
            return {"error": "broken", "message": traceback.format_exc()}

    def apply(self, request: Message) -> Message:
        op, driver = request["op"], self.driver
        buffer: Message = request.get("buffer", {})
        stream = self.streams.get(request.get("stream", 0))
        if op == "code" and self.code:
            return self.code(request)
        if op == "read":
            used, reserved = self.usage() or (None, None)
            return {"free": driver.free_bytes(), "used": used, "reserved": reserved}
        if op == "query":
            return {"buffer_id": driver.buffer_id(request["address"])}
        if op == "alloc":
            self.buffers[request["id"]], address = self.alloc(request["size"], request["kind"], stream)
            self.buffer_gpus[request["id"]] = self.gpu
            return {"address": address}
        if op == "probe":
            return {"address": driver.alloc(request["size"], request["kind"])}
        if op == "check":
            driver.sync()
            return {"intact": driver.holds(buffer["address"] + request["offset"], request["size"], request["byte"])}
        if op == "create_stream":
            stream, handle = self.create_stream()
            self.streams[handle] = stream
            self.stream_gpus[handle] = self.gpu
            return {"address": handle}
        if op == "confine":
            self.confine(request["uuids"])
        elif op == "select":
            self.gpu = driver.ordinal_of(request["uuid"]) if request["uuid"] else request["gpu"]
            driver.select(self.gpu)
            self.select(self.gpu)
        elif op == "free" and self.buffers.get(buffer["id"]) is not None:
            del self.buffers[buffer["id"]], self.buffer_gpus[buffer["id"]]
        elif op in ("free", "unprobe"):
            # No object owns it. A library has no second free, so that is made by hand too, as its users did.
            self.buffers.pop(buffer["id"], None)
            self.buffer_gpus.pop(buffer["id"], None)
            driver.free(buffer["address"], buffer["kind"])
        elif op == "destroy_stream":
            self.streams.pop(request["stream"], None)
        elif op == "sync":
            driver.sync(request["stream"])
        elif op == "trim":
            self.trim(request["cache"])
        elif op == "reset":
            self.reset()
        else:
            driver.sync()
            self.work(request, buffer, stream)
            driver.sync()
        return {}

    def work(self, request: Message, buffer: Message, stream: Any) -> None:
        """The operations that use the GPU, and are waited for."""
        op, driver = request["op"], self.driver
        if op == "fill" and request["from"] == "device":
            self.fill(self.buffers.get(buffer["id"]), buffer, request["byte"])
        elif op == "fill" and buffer["kind"] == "device":
            driver.upload(buffer["address"], buffer["size"], request["byte"])
        elif op == "fill":
            ctypes.memset(buffer["address"], request["byte"], buffer["size"])
        elif op == "copy" and not request["from"]:
            driver.upload(request["to"]["address"], request["size"], request["byte"])
        elif op == "copy" and not request["to"]:
            driver.holds(request["from"]["address"], request["size"], 0)
        elif op == "copy":
            driver.copy(request["from"]["address"], request["to"]["address"], request["size"])
        elif op == "prefetch":
            driver.prefetch(buffer["address"], buffer["size"], request["to"])
        elif op == "call":
            self.call(request["name"], stream)
        else:
            raise UnsupportedError(f"{self.allocator} has no operation {op}")
