"""Runs clean and leaking cases beside a process that allocates and frees all the time.

usage: noise.py [CLEAN RUNS] [LEAKING RUNS]
"""

from __future__ import annotations

import itertools
import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import Result, neighbour, run, summary

CLEAN = """device/alloc-free device/one-byte device/free-oldest-first device/checkerboard device/reuse device/copies
device/intact-beside-churn device/double-free pinned/alloc-free pinned/packing pinned/staging
reports/f2-six-buffers""".split()
# `beneath` leaves no pointer to ask about, so only a meter can catch it.
LEAKING = {
    "no-free": ["device/alloc-free", "device/one-byte-in-a-shared-block", "pinned/alloc-free"],
    "beneath:size=2MiB": ["device/reuse", "pinned/staging"],
}


def repeated(cases: list[str], runs: int, *options: str) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        for number, case in zip(range(runs), itertools.cycle(cases)):
            Path(folder, f"{number}.yaml").write_text(Path(f"cases/{case}.yaml").read_text())
        return run(folder, "--allocator", "driver", *options)


def report(title: str, results: list[Result], right: str) -> bool:
    verdicts, disturbed = Counter(map(summary, results)), sum(result["disturbed"] for result in results)
    print(f"{title}: {len(results)} runs, {dict(verdicts)}, {disturbed} judged as disturbed", flush=True)
    observed = Counter(result["observed"] for result in results)
    return set(observed) <= {right, "inconclusive"} and observed[right] >= 0.95 * len(results)


clean_runs, leaking_runs = map(int, sys.argv[1:] or ["300", "100"])
with neighbour():
    fine = not clean_runs or report("clean", repeated(CLEAN, clean_runs), "pass")
    for fault, cases in LEAKING.items():
        fine &= report(fault, repeated(cases, leaking_runs // 2, "--fault", fault), "leak")
sys.exit(not fine)
