"""PyTorch. The environment picks its allocator: caching, expandable segments or cudaMallocAsync."""

from __future__ import annotations

from typing import Any

import torch
from memback_adapter import Adapter, Message
from memback_driver import UnsupportedError

TRIMS_PINNED = hasattr(torch._C, "_host_emptyCache")


class Library(Adapter):
    version = str(torch.__version__)

    def missing(self) -> str | None:
        return None if torch.version.cuda else "this build of PyTorch has no CUDA"

    def select(self, gpu: int) -> None:
        torch.cuda.init()
        torch.cuda.set_device(gpu)

    def alloc(self, size: int, kind: str, stream: Any) -> tuple[Any, int]:
        if kind == "pinned":
            if not TRIMS_PINNED:
                raise UnsupportedError("this PyTorch cannot empty its cache of pinned memory")
            tensor = torch.empty(size, dtype=torch.uint8, pin_memory=True)
        else:
            with torch.cuda.stream(stream):
                tensor = torch.empty(size, dtype=torch.uint8, device="cuda")
        return tensor, tensor.data_ptr()

    def fill(self, owner: Any, buffer: Message, byte: int) -> None:
        if owner is not None and owner.is_cuda:
            owner.fill_(byte)
        else:
            super().fill(owner, buffer, byte)

    def trim(self, cache: str | None) -> None:
        if cache in (None, "workspaces"):
            torch._C._cuda_clearCublasWorkspaces()
            torch.backends.cuda.cufft_plan_cache[self.gpu].clear()
        if cache in (None, "device", "pooled"):
            torch.cuda.empty_cache()
        if cache in (None, "pinned") and TRIMS_PINNED:
            torch._C._host_emptyCache()

    def usage(self) -> tuple[int, int] | None:
        stats = torch.cuda.memory_stats_as_nested_dict(self.gpu)
        return stats["allocated_bytes"]["all"]["current"], stats["reserved_bytes"]["all"]["current"]

    def create_stream(self) -> tuple[Any, int]:
        stream = torch.cuda.Stream()
        return stream, stream.cuda_stream

    def call(self, name: str, stream: Any) -> None:
        with torch.cuda.stream(stream):
            matrix = torch.ones(1024, 1024, device="cuda")
            if name == "matmul":
                torch.matmul(matrix, matrix)
            else:
                torch.fft.fft(matrix)
