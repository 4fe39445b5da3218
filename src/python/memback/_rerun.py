"""Checks a whole test. pytest hears of it once, with the verdict in place of its result."""

from __future__ import annotations

import os
from typing import Any, cast

import pytest

from ._check import Answer, NestedCheckError, check
from ._errors import CheckError, NoGpuError
from ._judge import Judge
from ._plugin import NOTE, PROPERTY
from ._rounds import Rounds, StoppedError

FAILED_AT_ONCE = "not checked, since the first run did not pass"
OPTIONS = ("peak", "rounds", "timeout", "ignore", "skip")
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


class Rerun:
    def __init__(self, item: pytest.Item, marker: pytest.Mark | None) -> None:
        self.item, self.marker = item, marker
        self.rounds = Rounds(item)

    def run(self, nextitem: pytest.Item | None) -> bool | None:
        """Returns None to leave the test to pytest."""
        item = self.item
        try:
            Judge.get()
        except (NoGpuError, CheckError):
            item.user_properties.append((PROPERTY, "not checked, since there is no GPU"))
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        plugins = item.config.pluginmanager
        plugins.register(self.rounds)
        try:
            result, failure = self.check()
        finally:
            plugins.unregister(self.rounds)
        if result == FAILED_AT_ONCE and self.marker is None and self.gets_reruns():
            item.user_properties.append((PROPERTY, FAILED_AT_ONCE))
            return None
        for report in self.with_last_teardown(self.ending_in(result, failure), nextitem):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def gets_reruns(self) -> bool:
        """Whether pytest-rerunfailures would try a test again that has failed."""
        return bool(self.item.get_closest_marker("flaky") or self.item.config.getoption("reruns", None))

    def check(self) -> tuple[str, str | None]:
        """What the check comes to, and the text of the failure if it is one."""
        rounds = self.rounds
        try:
            return self.judged(check(rounds.run_one, name=self.item.name, named=rounds.fixtures, **self.options()))
        except StoppedError:
            if rounds.count == 1:
                return FAILED_AT_ONCE, None
            why = "\n".join(report.longreprtext for report in rounds.failures)
            advice = "`@pytest.mark.memback(skip=True)` leaves it out"
            return "inconclusive", f"{why}\n\nthe test stopped in its run {rounds.count}; {advice}"
        except NestedCheckError:
            if self.marker is None:
                return "left to its own checks", None
            return "inconclusive", "a test that makes checks of its own takes no `memback` marker"
        except (CheckError, ValueError) as error:
            mistake = f"memback: {error}"
        if not rounds.first:
            rounds.first = rounds.run_the_test()
        return "inconclusive", mistake

    def options(self) -> dict[str, Any]:
        given = dict(self.marker.kwargs) if self.marker else {}
        if (self.marker and self.marker.args) or given.keys() - set(OPTIONS):
            raise ValueError(f"the marker takes only the keywords {', '.join(OPTIONS)}")
        given.pop("skip", None)
        return given

    def judged(self, answer: Answer) -> tuple[str, str | None]:
        verdict = answer.report["verdict"]
        if not answer.used_gpu and self.marker is None:
            return "used no GPU", None
        notes = [note for note in answer.report["notes"] if not note.startswith(ROUTINE_NOTES)]
        self.item.user_properties += [(NOTE, note) for note in notes if verdict == "pass"]
        return verdict, None if verdict == "pass" else answer.text

    def ending_in(self, result: str, failure: str | None) -> list[pytest.TestReport]:
        """The first round's reports, in which the call has the check's result. So `xfail` applies to that."""
        if result == "inconclusive" and os.environ.get("MEMBACK_INCONCLUSIVE") == "warn" and failure:
            self.item.user_properties.append((NOTE, failure.splitlines()[-1]))
            failure = None
        self.item.user_properties.append((PROPERTY, result))

        def conclude() -> None:
            if failure:
                raise pytest.fail.Exception(failure, pytrace=False)

        return [self.remade(report, conclude) if report.when == "call" else report for report in self.rounds.first]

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
