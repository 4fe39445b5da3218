"""The benchmark of cases: memback beside bare programs that make the same calls. Times are of whole processes."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from pathlib import Path

from common import HERE, MEMBACK, Command, Options, Row, build, timed

LOOP = "steps: [repeat: {times: 2000, steps: [alloc: {name: a, size: 64 MiB}, touch: a, free: a]}]"


def loop(options: Options) -> Iterator[Row]:
    case = options.scratch / "loop.yaml"
    case.write_text(LOOP)
    bare = build(HERE / "bare.c", options.scratch / "bare")
    commands: dict[str, Command] = {
        "A bare program": [bare],
        "memback, with a reading after each step": [MEMBACK, "run", case, "--no-snapshots"],
        "That program under `compute-sanitizer`": ["compute-sanitizer", "--leak-check", "full", bare],
    }
    # Taking turns spreads any drift over all three.
    times = [[timed(*command) for command in commands.values()] for _ in range(21)]
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    titles = ["2000 x (alloc, touch, free 64 MiB); median of 21", "", ""]
    for title, name, median in zip(titles, commands, medians, strict=True):
        yield Row([title, name, f"{median:.3f} s ({median / medians[0]:.2f} x)"])


def small(options: Options) -> Iterator[Row]:
    for number in range(50):
        alloc = f"{{name: a, size: {(number + 1) * 300} KiB, kind: {'pinned' if number % 2 else 'device'}}}"
        (options.scratch / f"{number}.yaml").write_text(f"steps: [alloc: {alloc}, touch: a, verify: a, free: a]")
    together = timed(MEMBACK, "run", options.scratch, "--no-snapshots")
    apart = sum(timed(MEMBACK, "run", path, "--no-snapshots") for path in options.scratch.glob("*.yaml"))
    yield Row(["50 small device and pinned cases", "A process for each", f"{apart:.1f} s"])
    yield Row(["", "One `memback run`", f"{together:.2f} s ({apart / together:.0f} x faster)"])


def frameworks(options: Options) -> Iterator[Row]:
    case = Path("cases/portable/when-it-comes-back.yaml").read_text()
    for number in range(13):
        (options.scratch / f"{number}.yaml").write_text(case)
    one, thirteen = (
        timed(MEMBACK, "run", path, "--allocator", "torch", "--no-snapshots")
        for path in (options.scratch / "0.yaml", options.scratch)
    )
    yield Row(["The first PyTorch case", "One `memback run`", f"{one:.1f} s"])
    yield Row(["Each further PyTorch case", "The same run", f"{(thirteen - one) / 12:.2f} s"])
