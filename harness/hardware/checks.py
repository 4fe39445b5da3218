"""Times `memback.assert_no_leak` on a function of 1 ms, and counts its wrong verdicts beside a busy neighbour.

    checks.py [--checks N]

The package must be installed for this interpreter, with PyTorch.
"""

from __future__ import annotations

import argparse
import statistics
import time

import memback
import torch
from common import neighbour

MODEL = torch.nn.Linear(512, 512).cuda()
KEPT: list[torch.Tensor] = []


def clean() -> torch.Tensor:
    start = time.perf_counter()
    with torch.no_grad():
        score: torch.Tensor = MODEL(torch.randn(256, 512, device="cuda")).mean()
    while time.perf_counter() - start < 0.001:
        pass
    return score


def leaks_512_bytes() -> None:
    KEPT.append(clean())


def verdict_and_time(leaks: bool) -> tuple[str, float]:
    start = time.perf_counter()
    try:
        report = memback.assert_no_leak(leaks_512_bytes if leaks else clean)
    except memback.CheckError as error:
        report = error.report
    is_exact = not leaks or [site["growth"] for site in report["sites"] if site["blamed"]] == [512]
    return report["verdict"] if is_exact else "inexact", time.perf_counter() - start


def count(what: str, checks: int, leaks: bool) -> None:
    results = [verdict_and_time(leaks) for _ in range(checks)]
    right = sum(verdict == ("leak" if leaks else "pass") for verdict, _ in results)
    times = [seconds for _, seconds in results]
    print(
        f"{what}: {right} of {checks} right; median {statistics.median(times):.2f} s, most {max(times):.2f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=200)
    checks = parser.parse_args().checks
    clean().item()
    count("the first check, which starts the judge", 1, leaks=False)
    count("clean, alone", 5, leaks=False)
    with neighbour():
        count("clean, beside a neighbour", checks, leaks=False)
        count("512 B a round, beside a neighbour", max(checks // 20, 1), leaks=True)


main()
