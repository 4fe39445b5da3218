"""Times `memback.assert_no_leak` on a function of 1 ms, and counts its right verdicts beside a busy neighbour."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

from common import Options, Row, neighbour


def assertion(_: Options) -> Iterator[Row]:
    # In a process of its own, so that no context is left on the GPU while other parts measure.
    with ProcessPoolExecutor(1) as process:
        yield from process.submit(all_checks).result()


def all_checks() -> list[Row]:
    import torch

    model = torch.nn.Linear(512, 512).cuda()
    kept: list[torch.Tensor] = []

    def clean() -> torch.Tensor:
        start = time.perf_counter()
        with torch.no_grad():
            score: torch.Tensor = model(torch.randn(256, 512, device="cuda")).mean()
        while time.perf_counter() - start < 0.001:
            pass
        return score

    clean().item()
    rows = [checks("Clean, the first check of a process", 1, clean, []), checks("Clean, alone", 5, clean, [])]
    with neighbour():
        rows.append(checks("Clean, beside the neighbour", 100, clean, []))
        rows.append(checks("Leaking 512 B a round, beside the neighbour", 5, lambda: kept.append(clean()), [512]))
    return rows


def checks(title: str, count: int, function: Callable[[], object], growths: list[int]) -> Row:
    """`growths` has what each site that is to be blamed loses in a round."""
    import memback

    right, times = 0, []
    for _ in range(count):
        start = time.perf_counter()
        try:
            report = memback.assert_no_leak(function)
        except memback.CheckError as error:
            report = error.report
        times.append(time.perf_counter() - start)
        blamed = [site["growth"] for site in report["sites"] if site["blamed"]]
        right += (report["verdict"], blamed) == ("leak" if growths else "pass", growths)
    return Row(
        [title, f"{right} of {count}", f"{statistics.median(times):.2f} s", f"{max(times):.2f} s"], right == count
    )
