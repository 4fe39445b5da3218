"""Does `memback watch` give each sample program the right verdict, and name the line that is marked `LEAK`?

A program with such a mark is run as `leak` and as `fixed`. One without must pass.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from common import MEMBACK, Command, Options, Row, call, detail, neighbour


@dataclass
class Trial:
    source: Path
    command: Command
    variant: str
    marked_line: int | None


def command_for(source: Path, folder: Path) -> Command:
    if source.suffix == ".py":
        return ["python3", source]
    if source.suffix == ".rs":
        return [Path(MEMBACK).with_name(source.stem)]
    program = folder / source.stem
    call("nvcc", "-g", "-O1", "-DNDEBUG", "-arch=native", "-o", program, source, "-lcuda", "-lcublas", check=True)
    return [program]


def trials_of(source: Path, folder: Path) -> list[Trial]:
    command = command_for(source, folder)
    marks = [number for number, line in enumerate(source.read_text().splitlines(), 1) if line.endswith(" LEAK")]
    return [Trial(source, command, "fixed", None), *(Trial(source, command, "leak", line) for line in marks)]


def is_right(trial: Trial, recordings: Path) -> bool:
    name = f"{trial.source.stem}.{trial.variant}"
    command = [*trial.command, trial.variant]
    done = call(MEMBACK, "watch", "--format", "json", "-o", recordings / f"{name}.memback", "--", *command)
    report = json.loads(done.stdout)
    blamed = [site for site in report["sites"] if site["blamed"]]
    if trial.marked_line:
        place = (trial.source.name, trial.marked_line)
        right = report["verdict"] == "leak" and [(Path(s["file"] or "").name, s["line"]) for s in blamed[:1]] == [place]
    else:
        right = report["verdict"] == "pass"
    # Beside JSON, a program's output goes to stderr.
    is_unharmed = report["status"] == 0
    remark = "" if is_unharmed else f"\nthe program was harmed:\n{done.stderr[-900:]}"
    detail(f"{'ok   ' if right and is_unharmed else 'WRONG'} {name}: {report['verdict']}: {report['reason']}{remark}")
    return right and is_unharmed


def programs(options: Options) -> Iterator[Row]:
    files = [file for path in options.programs for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    sources = [file for file in files if file.suffix in (".py", ".cu", ".rs")]
    results: list[bool] = []
    with ThreadPoolExecutor(options.jobs) as pool:
        trials = [
            trial for some in pool.map(lambda source: trials_of(source, options.scratch), sources) for trial in some
        ]
        with neighbour() if options.neighbour else nullcontext():
            for turn in range(options.times):
                recordings = options.keep / str(turn + 1)
                recordings.mkdir(exist_ok=True)
                results += pool.map(is_right, trials, [recordings] * len(trials))
    result = f"{sum(results)} of {len(results)} runs have the right verdict and line"
    yield Row([f"{len(sources)} programs under `watch`", result], all(results))
