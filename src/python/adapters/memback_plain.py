"""The `driver` allocator in a Python process, for a case whose code is Python and that names no framework."""

from __future__ import annotations

from typing import Any

from memback_adapter import Adapter


class Library(Adapter):
    def alloc(self, size: int, kind: str, stream: Any) -> tuple[Any, int]:
        return None, self.driver.alloc(size, kind)
