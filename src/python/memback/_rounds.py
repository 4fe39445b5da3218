"""Runs one test again and again, each time as if it were the first."""

from __future__ import annotations

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import pytest
from _pytest.runner import runtestprotocol

from ._plugin import TIMEOUT


class StoppedError(Exception):
    """A round failed, or was skipped."""


class Rounds:
    """While the rounds run this is a plugin, and so hears of subtests and sees the fixtures."""

    def __init__(self, item: pytest.Item) -> None:
        self.item = item
        self.count = 0
        # The reports of the first round, and those of the latest that did not run through.
        self.first: list[pytest.TestReport] = []
        self.failures: list[pytest.TestReport] = []
        # What the fixture `tmp_path` gave in the first round, and in a later one.
        self.first_folder: Any = None
        self.folder: Any = None
        # A doctest clears its names when it has run.
        self.names = dict(item.dtest.globs) if hasattr(item, "dtest") else None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failures.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        # A suite's own fixture of that name may give the same folder each time.
        folder = (getattr(item, "funcargs", None) or {}).get("tmp_path")
        self.first_folder = self.first_folder or folder
        self.folder = None if folder == self.first_folder else folder

    def run_one(self) -> None:
        self.count += 1
        if self.count == 1:
            reports = self.first = self.run_the_test()
        else:
            with self.leaving_no_trace():
                reports = self.run_the_test()
        self.failures += [report for report in reports if not has_run_through(report)]
        if self.failures:
            raise StoppedError

    def run_the_test(self) -> list[pytest.TestReport]:
        item = self.item
        # pytest-timeout's limit is for one run of the test.
        limit = getattr(item, TIMEOUT, None)
        if limit and not limit.func_only:
            item.ihook.pytest_timeout_cancel_timer(item=item)
            item.ihook.pytest_timeout_set_timer(item=item, settings=limit)
        try:
            # With its parent next, only the test's own fixtures are torn down.
            return runtestprotocol(item, log=False, nextitem=cast(pytest.Item, item.parent))
        finally:
            if limit:
                item.ihook.pytest_timeout_cancel_timer(item=item)
            self.start_afresh()

    def fixtures(self) -> dict[str, object]:
        """Those of the test's fixtures that last from round to round."""
        definitions = getattr(getattr(self.item, "_fixtureinfo", None), "name2fixturedefs", {})
        results = {name: overrides[-1].cached_result for name, overrides in definitions.items() if overrides}
        return {name: result[0] for name, result in results.items() if result}

    def start_afresh(self) -> None:
        item: Any = self.item
        if self.names is not None:
            item.dtest.globs.update(self.names)
        if isinstance(item.parent, pytest.Class):
            vars(item).pop("_instance", None)
            item._obj = None

    @contextmanager
    def leaving_no_trace(self) -> Iterator[None]:
        """The first round's output, warnings and files stand for those of all."""
        item = self.item
        sections, properties = list(item._report_sections), list(item.user_properties)
        with warnings.catch_warnings(record=True):
            yield
        item._report_sections[:], item.user_properties[:] = sections, properties
        if self.folder and self.folder.is_relative_to(cast(Any, item.config)._tmp_path_factory.getbasetemp()):
            shutil.rmtree(self.folder, ignore_errors=True)


def has_run_through(report: pytest.TestReport) -> bool:
    """A strict `xfail` makes a failure of a test that has run through, and it may be waiting for the leak."""
    return bool(report.passed or report.longreprtext.startswith("[XPASS(strict)]"))
