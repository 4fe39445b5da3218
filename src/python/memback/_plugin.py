"""The pytest plugin: the fixture and the marker `memback`, and `pytest --memback`.

A run that uses none of them imports nothing else of memback's, and starts no process. Any version of pytest
loads this module, so it must do without the newer names until memback is used.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

import pytest

import memback

MARKER = (
    "memback(peak=None, rounds=None, timeout=None, skip=False): run the test again and again, and fail it if its "
    "GPU memory grows or its peak is over a budget such as '2 GiB'. skip=True leaves it out of --memback."
)
# The property of a test's report that says what its check came to. Reports travel under xdist.
PROPERTY = "memback"
NOTE = "memback note"
# The attribute of a test that has what pytest-timeout allows it.
TIMEOUT = "memback_timeout"
OLDEST_PYTEST = 7


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("memback", "GPU memory")
    group.addoption("--memback", action="store_true", help="Check every test that uses the GPU for growing memory.")
    group.addoption("--memback-require-gpu", action="store_true", help="With no GPU, fail each check, not skip it.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", MARKER)
    if config.getoption("memback_require_gpu"):
        from ._judge import Judge

        Judge.gpu_is_required = True


def require_a_recent_pytest() -> None:
    if int(pytest.__version__.partition(".")[0]) < OLDEST_PYTEST:
        raise pytest.UsageError(f"memback needs pytest {OLDEST_PYTEST} or later, and this is {pytest.__version__}")


class Checker:
    """What the fixture gives. Its name hides the module's in a test, so it has the module's names too."""

    __call__ = assert_no_leak = staticmethod(memback.assert_no_leak)

    def __getattr__(self, name: str) -> Any:
        return getattr(memback, name)


@pytest.fixture(name="memback")
def memback_fixture() -> Checker:
    """Checks a function for growing GPU memory, as `memback(function)`. With no GPU it skips the test."""
    require_a_recent_pytest()
    from ._rerun import require_a_gpu

    require_a_gpu()
    return Checker()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    marker = item.get_closest_marker("memback")
    if marker is None and not item.config.getoption("memback"):
        return None
    if marker and marker.kwargs.get("skip"):
        return None
    require_a_recent_pytest()
    from ._rerun import Rerun

    return Rerun(item, marker).run(nextitem)


@pytest.hookimpl(tryfirst=True, optionalhook=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: Any) -> None:
    setattr(item, TIMEOUT, settings)


def pytest_runtest_setup(item: pytest.Item) -> None:
    """This comes after pytest's own skips. A test with no GPU gets here by the ordinary protocol."""
    marker = item.get_closest_marker("memback")
    must_be_checked = marker is not None or item.config.getoption("memback")
    if must_be_checked and not (marker and marker.kwargs.get("skip")):
        from ._rerun import require_a_gpu

        require_a_gpu(may_go_unchecked=marker is None)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = [report for reports in terminalreporter.stats.values() for report in reports]
    # A test that another plugin runs again has several reports, and counts once.
    ran = {report.nodeid: report for report in reports if getattr(report, "when", None) == "call"}.values()
    results = Counter(value for report in ran for name, value in report.user_properties if name == PROPERTY)
    if not results:
        return
    terminalreporter.section("memback")
    for report in ran:
        for name, value in report.user_properties:
            if name == NOTE:
                terminalreporter.write_line(f"{report.nodeid}: note: {value}")
    counts = ", ".join(f"{count} {result}" for result, count in sorted(results.items()))
    terminalreporter.write_line(counts, yellow="pass" not in results)
