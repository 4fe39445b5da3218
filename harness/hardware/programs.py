"""Does `memback watch` give each sample program the right verdict, and name the line that is marked `LEAK`?

A program with such a mark is run as `leak` and as `fixed`. One without must pass.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from common import HERE, MEMBACK, call, neighbour


@dataclass
class Trial:
    source: Path
    command: list[str | Path]
    variant: str
    marked_line: int | None


def command_for(source: Path, folder: Path) -> list[str | Path]:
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


def is_right(trial: Trial, recordings: Path, compare: bool) -> bool:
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
    is_unharmed = report["status"] == 0 and (not compare or call(*command).stdout in done.stderr)
    remark = "" if is_unharmed else f"\nthe program was harmed:\n{done.stderr[-900:]}"
    print(f"{'ok   ' if right and is_unharmed else 'WRONG'} {name}: {report['verdict']}: {report['reason']}{remark}")
    return right and is_unharmed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[HERE.parent / "programs"], help="programs or folders")
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="how many programs run at once")
    parser.add_argument("--neighbour", action="store_true", help="run beside a process that allocates at random")
    parser.add_argument("--compare", action="store_true", help="also run each program bare, and compare the output")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings")
    options = parser.parse_args()
    files = [file for path in options.paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    sources = [file for file in files if file.suffix in (".py", ".cu", ".rs")]
    results: list[bool] = []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        folder = Path(scratch)
        trials = [trial for some in pool.map(lambda source: trials_of(source, folder), sources) for trial in some]
        with neighbour() if options.neighbour else nullcontext():
            for turn in range(options.times):
                recordings = (options.keep or folder) / str(turn + 1)
                recordings.mkdir(parents=True, exist_ok=True)
                results += pool.map(is_right, trials, [recordings] * len(trials), [options.compare] * len(trials))
    print(f"{sum(results)} of {len(results)} right")
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
