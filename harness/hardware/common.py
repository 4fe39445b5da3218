"""What the parts of figures.py share."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MEMBACK = os.environ.get("MEMBACK", str(HERE.parent / "memback"))
PROGRAMS = HERE.parent / "programs"
Result = dict[str, Any]
Command = list[str | Path]


@dataclass
class Options:
    """What a part is given."""

    scratch: Path
    keep: Path
    jobs: int
    times: int
    neighbour: bool


@dataclass
class Row:
    """A row of a table of docs/figures.md. A check that went wrong says so here, and fails the run."""

    cells: list[str]
    is_right: bool = True


def detail(text: str) -> None:
    """Says what lies behind a row. Only tables go to the standard output."""
    print(text, file=sys.stderr, flush=True)


def call(*command: str | Path, check: bool = False) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if check and done.returncode:
        raise SystemExit(f"{command} exited {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done


def timed(*command: str | Path) -> float:
    start = time.perf_counter()
    call(*command, check=True)
    return time.perf_counter() - start


def run(*arguments: str | Path) -> list[Result]:
    """The results of `memback run`, without the skips."""
    done = call(MEMBACK, "run", "--no-snapshots", "--format", "json", *arguments)
    if not done.stdout:
        raise SystemExit(done.stderr)
    return [result for result in json.loads(done.stdout)["results"] if result["verdict"] != "skip"]


def summary(result: Result) -> str:
    return ", ".join(filter(None, [result["observed"], result["cause"]]))


def build(source: Path, program: Path) -> Path:
    """Compiles a C program against the toolkit's headers, with the libraries that its heading names."""
    libraries = [flag for flag in ("-lcublas", "-lcufft") if flag in source.read_text()]
    call(*os.environ.get("NVCC", "nvcc").split(), "-O2", "-o", program, source, "-lcuda", *libraries, check=True)
    return program


@contextmanager
def neighbour() -> Iterator[None]:
    """Meanwhile another process allocates and frees all the time."""
    with tempfile.TemporaryDirectory() as folder:
        program = build(HERE / "neighbour.c", Path(folder, "neighbour"))
        with subprocess.Popen([program], stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout and process.stdout.readline()
                yield
                assert process.poll() is None, "the neighbour did not last"
            finally:
                process.kill()
