"""The benchmark: memback beside bare programs that make the same calls. Times are of whole processes.

usage: bench.py [loop] [small] [frameworks]
"""

from __future__ import annotations

import os
import statistics
import sys
import tempfile
from pathlib import Path

from common import HERE, MEMBACK, build, call, timed

LOOP = "steps: [repeat: {times: 2000, steps: [alloc: {name: a, size: 64 MiB}, touch: a, free: a]}]"


def loop(folder: Path) -> None:
    (folder / "loop.yaml").write_text(LOOP)
    bare = build(HERE / "bare.c", folder / "bare")
    commands: dict[str, list[str | Path]] = {
        "bare": [bare],
        "memback": [MEMBACK, "run", folder / "loop.yaml", "--no-snapshots"],
        "compute-sanitizer": ["compute-sanitizer", "--leak-check", "full", bare],
    }
    # Taking turns spreads any drift over all three.
    times = [[timed(*command) for command in commands.values()] for _ in range(21)]
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    for name, median in zip(commands, medians, strict=True):
        print(f"loop, {name}: {median:.3f} s, {median / medians[0]:.2f} x bare (median of 21)")


def small(folder: Path) -> None:
    for number in range(50):
        alloc = f"{{name: a, size: {(number + 1) * 300} KiB, kind: {'pinned' if number % 2 else 'device'}}}"
        (folder / f"{number}.yaml").write_text(f"steps: [alloc: {alloc}, touch: a, verify: a, free: a]")
    together = timed(MEMBACK, "run", folder, "--no-snapshots")
    apart = sum(timed(MEMBACK, "run", path, "--no-snapshots") for path in folder.glob("*.yaml"))
    print(f"small: {together:.2f} s in one run, {apart:.1f} s with a process each, {apart / together:.0f} x faster")


def frameworks(folder: Path) -> None:
    case = Path("cases/portable/when-it-comes-back.yaml").read_text()
    for number in range(13):
        (folder / f"{number}.yaml").write_text(case)
    options = ["--allocator", "torch", "--no-snapshots"]
    one, thirteen = (timed(MEMBACK, "run", path, *options) for path in (folder / "0.yaml", folder))
    print(f"frameworks: one torch case {one:.1f} s, each of 12 more {(thirteen - one) / 12:.2f} s")


summary = call(MEMBACK, "run", "cases/device/one-byte.yaml", "--no-snapshots").stdout.splitlines()[-1]
print(summary.split("; ")[-1], "with", os.cpu_count(), "cores")
for part in (loop, small, frameworks):
    if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
        with tempfile.TemporaryDirectory() as name:
            part(Path(name))
        sys.stdout.flush()
