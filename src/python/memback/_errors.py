"""The errors that a check raises."""

from __future__ import annotations

from typing import Any
from unittest import SkipTest


class CheckError(AssertionError):
    """The verdict is not `pass`. The message is the report as text, and `report` has its JSON."""

    __module__ = "memback"

    def __init__(self, message: str, report: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.report = report or {"verdict": "inconclusive", "reason": message, "sites": []}


class NoGpuError(SkipTest):
    """There is no GPU on which to judge the function."""

    __module__ = "memback"
