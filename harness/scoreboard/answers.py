"""A table of the right answers, and how a report measures up to one of its rows."""

from __future__ import annotations

import csv
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Report = dict[str, Any]
RIGHT, FALSE_PASS, FALSE_ALARM, INCONCLUSIVE, WRONG_DETAIL = OUTCOMES = (
    "right",
    "false passes",
    "false alarms",
    "inconclusive",
    "wrong line or figure",
)
MIB = 1 << 20


@dataclass
class Answer:
    """The verdicts that are right for one recording, and what else is known of it."""

    name: str
    verdicts: list[str]
    blamed_line: int | None = None
    # One of these is the largest at the peak, or among the three largest.
    top_lines: list[int] = field(default_factory=list)
    among_top_three: int | None = None
    least_cached_mib: int | None = None
    gpu: int | None = None
    peak: int | None = None
    failed_request: int | None = None

    def outcome(self, report: Report) -> tuple[str, str]:
        """One of `OUTCOMES`, and what was wrong."""
        verdict = report["verdict"]
        if verdict not in self.verdicts:
            outcome = {"pass": FALSE_PASS, "inconclusive": INCONCLUSIVE}.get(verdict, FALSE_ALARM)
            return outcome, f"{verdict}: {report['reason']}"
        wrong = self.wrong_line(report) or self.wrong_figure(report)
        return (WRONG_DETAIL, wrong) if wrong else (RIGHT, "")

    def wrong_line(self, report: Report) -> str | None:
        blamed = [site["line"] for site in report["sites"] if site["blamed"]]
        is_right = self.blamed_line is None or blamed[:1] == [self.blamed_line]
        return None if is_right else f"blames lines {blamed}, and not {self.blamed_line}"

    def wrong_figure(self, report: Report) -> str | None:
        def account(moment: str) -> Report:
            found = [
                it for it in report.get("accounts", []) if it["moment"] == moment and self.gpu in (None, it["gpu"])
            ]
            return max(found, key=lambda it: it["total"], default={"live": 0, "cached": 0, "request": 0, "sites": []})

        peak, cached, request = account("peak"), account("end")["cached"], account("out-of-memory")["request"]
        lines = [site["line"] for site in peak["sites"]]
        if self.top_lines and not set(lines[:1]) & set(self.top_lines):
            return f"the largest lines at the peak are {lines[:3]}, and not {self.top_lines}"
        if self.among_top_three and self.among_top_three not in lines[:3]:
            return f"the largest lines at the peak are {lines[:3]}, without {self.among_top_three}"
        if self.least_cached_mib and cached < self.least_cached_mib * MIB:
            return f"{cached // MIB} MiB is cached at the end, and not {self.least_cached_mib}"
        if self.peak and abs(peak["live"] - self.peak) > 0.02 * self.peak:
            return f"the peak is {peak['live']}, and not {self.peak}"
        if self.failed_request and request != self.failed_request:
            return f"the failed request is {request}, and not {self.failed_request}"
        return None


def read_answers(path: Path) -> list[Answer]:
    """The first column names the recording. Any but that and `verdicts` may be empty or absent."""

    def answer(row: dict[str, str]) -> Answer:
        def number(column: str) -> int | None:
            return int(row[column]) if row.get(column) else None

        return Answer(
            name=next(iter(row.values())),
            verdicts=row["verdicts"].split(","),
            blamed_line=number("blamed_line"),
            top_lines=[int(line) for line in (row.get("top_line_at_peak") or "").split(",") if line],
            among_top_three=number("line_among_top_3_at_peak"),
            least_cached_mib=number("least_cached_at_end_mib"),
            gpu=number("gpu"),
            peak=number("peak_requested_bytes"),
            failed_request=number("failed_request"),
        )

    with path.open(newline="", encoding="utf-8-sig") as file:
        return [answer(row) for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)]
