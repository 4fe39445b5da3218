"""RMM, with its plain resource, its pool or its stream-ordered pool."""

# mypy: disable-error-code="import-not-found"
from __future__ import annotations

from typing import Any

import rmm
from memback_adapter import Adapter
from rmm.pylibrmm.stream import DEFAULT_STREAM, Stream


class Library(Adapter):
    version = str(rmm.__version__)
    # The resource, inside the adaptor that counts its live bytes.
    counted: Any = None

    def select(self, gpu: int) -> None:
        if self.counted is None:
            self.start_afresh()

    def start_afresh(self) -> None:
        """A pool that is left to itself starts with half of the card, or did in earlier releases."""
        if self.allocator == "rmm-pool":
            # It doubles when it is full, which could take a case that is within the limits far over them.
            upstream = rmm.mr.LimitingResourceAdaptor(rmm.mr.CudaMemoryResource(), self.most_for_a_pool())
            resource = rmm.mr.PoolMemoryResource(upstream, initial_pool_size=0)
        elif self.allocator == "rmm-async":
            resource = rmm.mr.CudaAsyncMemoryResource(initial_pool_size=0)
        else:
            resource = rmm.mr.CudaMemoryResource()
        self.counted = rmm.mr.StatisticsResourceAdaptor(resource)
        rmm.mr.set_current_device_resource(self.counted)

    def most_for_a_pool(self) -> int:
        """Half of what is free, with the pool that this one replaces."""
        replaced = self.counted.get_upstream().pool_size() if self.counted else 0
        return (self.driver.free_bytes() + int(replaced)) // 2

    def alloc(self, size: int, kind: str, stream: Any) -> tuple[Any, int]:
        buffer = rmm.DeviceBuffer(size=size, stream=stream or DEFAULT_STREAM)
        return buffer, buffer.ptr

    def upload(self, array: Any, stream: Any, blocking: bool) -> tuple[Any, int]:
        stream = stream or DEFAULT_STREAM
        buffer = rmm.DeviceBuffer.to_device(array, stream)
        if blocking:
            stream.synchronize()
        return buffer, buffer.ptr

    def download(self, owner: Any, stream: Any, blocking: bool) -> None:
        stream = stream or DEFAULT_STREAM
        owner.copy_to_host(stream=stream)
        if blocking:
            stream.synchronize()

    def trim(self, cache: str | None) -> None:
        # A pool gives memory back only when it is destroyed, and a live buffer keeps it alive.
        if cache in (None, "device", "pooled") and not self.counted.allocation_counts.current_count:
            self.start_afresh()

    def usage(self) -> tuple[int, int | None] | None:
        is_pool = self.allocator == "rmm-pool"
        reserved = self.counted.get_upstream().pool_size() if is_pool else None
        return self.counted.allocation_counts.current_bytes, reserved

    def create_stream(self) -> tuple[Any, int]:
        stream = Stream()
        return stream, stream.__cuda_stream__()[1]
