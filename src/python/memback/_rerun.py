"""Checks a whole test. Each round runs it with fresh fixtures, and pytest hears of it once."""

from __future__ import annotations

import os
from typing import Any, cast

import pytest
from _pytest.runner import runtestprotocol

from ._check import Answer, NestedCheckError, check
from ._errors import CheckError, NoGpuError
from ._judge import Judge
from ._plugin import NOTE, PROPERTY

OPTIONS = ("peak", "rounds", "timeout", "skip")
# Nearly every test has these notes, so the summary leaves them out.
ROUTINE_NOTES = ("rose and levelled off", "piled up and came back")


def require_a_gpu(may_go_unchecked: bool = False) -> None:
    __tracebackhide__ = True
    try:
        Judge.get()
    except NoGpuError as error:
        if not may_go_unchecked:
            raise pytest.skip.Exception(str(error), _use_item_location=True) from None
    except CheckError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


class StoppedError(Exception):
    """A round failed, or was skipped."""


class Rerun:
    def __init__(self, item: pytest.Item, marker: pytest.Mark | None) -> None:
        self.item, self.marker = item, marker
        self.rounds = 0
        # The reports of the first round, and of the latest.
        self.first: list[pytest.TestReport] = []
        self.latest: list[pytest.TestReport] = []

    def run(self, nextitem: pytest.Item | None) -> bool | None:
        """Returns None to leave the test to pytest."""
        item = self.item
        try:
            Judge.get()
        except (NoGpuError, CheckError):
            item.user_properties.append((PROPERTY, "not checked, since there is no GPU"))
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in self.with_last_teardown(self.reports(), nextitem):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def one_round(self) -> None:
        item = self.item
        sections, properties = list(item._report_sections), list(item.user_properties)
        # With its parent next, only the test's own fixtures are torn down.
        self.latest = runtestprotocol(item, log=False, nextitem=cast(pytest.Item, item.parent))
        self.rounds += 1
        if self.rounds == 1:
            self.first = self.latest
        else:
            item._report_sections[:], item.user_properties[:] = sections, properties
        if not all(map(has_run_through, self.latest)):
            raise StoppedError

    def reports(self) -> list[pytest.TestReport]:
        try:
            answer = check(self.one_round, name=self.item.name, **self.options())
        except StoppedError:
            if self.rounds == 1:
                return self.first
            why = "\n".join(report.longreprtext for report in self.latest if not has_run_through(report))
            advice = "`@pytest.mark.memback(skip=True)` leaves it out"
            return self.ending_in("inconclusive", f"{why}\n\nthe test stopped in its run {self.rounds}; {advice}")
        except NestedCheckError:
            if self.marker is None:
                return self.first
            return self.ending_in("inconclusive", "a test that makes checks of its own takes no `memback` marker")
        except (CheckError, ValueError) as error:
            if not self.first:
                self.first = runtestprotocol(self.item, log=False, nextitem=cast(pytest.Item, self.item.parent))
            return self.ending_in("inconclusive", f"memback: {error}")
        return self.judged(answer)

    def options(self) -> dict[str, Any]:
        given = dict(self.marker.kwargs) if self.marker else {}
        if (self.marker and self.marker.args) or given.keys() - set(OPTIONS):
            raise ValueError(f"the marker takes only the keywords {', '.join(OPTIONS)}")
        given.pop("skip", None)
        return given

    def judged(self, answer: Answer) -> list[pytest.TestReport]:
        verdict = answer.report["verdict"]
        if not answer.used_gpu and self.marker is None:
            return self.ending_in("used no GPU")
        notes = [note for note in answer.report["notes"] if not note.startswith(ROUTINE_NOTES)]
        self.item.user_properties += [(NOTE, note) for note in notes if verdict == "pass"]
        return self.ending_in(verdict, None if verdict == "pass" else answer.text)

    def ending_in(self, result: str, failure: str | None = None) -> list[pytest.TestReport]:
        """The first round's reports, in which the call has the check's result. So `xfail` applies to that."""
        if result == "inconclusive" and os.environ.get("MEMBACK_INCONCLUSIVE") == "warn" and failure:
            self.item.user_properties.append((NOTE, failure.splitlines()[-1]))
            failure = None
        self.item.user_properties.append((PROPERTY, result))

        def conclude() -> None:
            if failure:
                raise pytest.fail.Exception(failure, pytrace=False)

        return [self.remade(report, conclude) if report.when == "call" else report for report in self.first]

    def remade(self, report: pytest.TestReport, action: Any) -> pytest.TestReport:
        call = pytest.CallInfo.from_call(action, report.when, reraise=(pytest.exit.Exception, KeyboardInterrupt))
        if call.excinfo is None:
            report.user_properties = list(self.item.user_properties)
            return report
        # pytest has cleared the test's fixtures, and plugins look among them as a report is made.
        if getattr(self.item, "funcargs", {}) is None:
            cast(pytest.Function, self.item)._initrequest()
        remade: pytest.TestReport = self.item.ihook.pytest_runtest_makereport(item=self.item, call=call)
        remade.duration = report.duration
        return remade

    def with_last_teardown(
        self, reports: list[pytest.TestReport], nextitem: pytest.Item | None
    ) -> list[pytest.TestReport]:
        """Tears down the fixtures of classes, modules and the session that the next test has no use for."""
        session = self.item.session
        if session.shouldfail or session.shouldstop:
            nextitem = None
        return [*reports[:-1], self.remade(reports[-1], lambda: session._setupstate.teardown_exact(nextitem))]


def has_run_through(report: pytest.TestReport) -> bool:
    """A strict `xfail` makes a failure of a test that has run through, and it may be waiting for the leak."""
    return bool(report.passed or report.longreprtext.startswith("[XPASS(strict)]"))
