"""The benchmark of `memback watch`. Each program times its own loop, so start-up is left out and shown apart.

usage: overhead.py [training] [loops] [memory]
"""

from __future__ import annotations

import statistics
import sys
import tempfile
from pathlib import Path

from common import HERE, MEMBACK, build, call, timed

Command = list[str | Path]
TURNS = 5
WAYS: dict[str, Command] = {
    "bare": [],
    "memback": [MEMBACK, "watch", "--"],
    "compute-sanitizer": ["compute-sanitizer", "--leak-check", "full"],
}


def figures(command: Command) -> list[float]:
    done = call(*command)
    lines = [line for line in done.stdout.splitlines() if line.startswith("figures ")]
    if not lines:
        raise SystemExit(f"{command} printed no figures:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return [float(word) for word in lines[0].split()[1:]]


def compare(titles: list[str], command: Command, ways: list[str]) -> None:
    # Taking turns spreads any drift over all the ways.
    turns = [{way: figures([*WAYS[way], *command]) for way in ways} for _ in range(TURNS)]
    for column, title in enumerate(titles):
        times = {way: [turn[way][column] for turn in turns] for way in ways}
        for way, some in times.items():
            median = statistics.median(some)
            ratio = median / statistics.median(times["bare"])
            print(f"{title}, {way}: {median:.3f} s ({min(some):.3f} to {max(some):.3f}), {ratio:.3f} x bare")


def training(_: Path) -> None:
    compare(["bound by the GPU", "bound by Python"], ["python3", HERE / "steps.py"], ["bare", "memback"])


def loops(program: Path) -> None:
    compare(["5,000 x cudaMalloc 8 MiB"], [program, "plain", "5000"], list(WAYS))
    compare(["20,000 x cudaMallocAsync 4 KiB"], [program, "pooled", "20000"], list(WAYS))
    for way, prefix in WAYS.items():
        print(f"start and end, {way}: {timed(*prefix, program, 'plain', '200'):.2f} s for 200 allocations")


def memory(program: Path) -> None:
    for count in (200_000, 2_000_000):
        _, own, parent = figures([*WAYS["memback"], program, "pooled", str(count)])
        print(f"{count:,} allocations: {own / 1024:.1f} MiB in the program, {parent / 1024:.1f} MiB in memback")


with tempfile.TemporaryDirectory() as folder:
    allocations = build(HERE / "allocations.cu", Path(folder) / "allocations")
    for part in (training, loops, memory):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part(allocations)
            sys.stdout.flush()
