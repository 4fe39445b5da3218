"""What the hardware checks share. They run in an unpacked bundle, and never allocate managed memory."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MEMBACK = os.environ.get("MEMBACK", str(HERE.parent / "memback"))
Result = dict[str, Any]

os.environ["MEMBACK_SKIP"] = os.environ.get("MEMBACK_SKIP", "") + ",managed"
os.environ.setdefault("MEMBACK_DEVICE", "cuda")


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
    """Compiles a C program against the toolkit's headers."""
    call(*os.environ.get("NVCC", "nvcc").split(), "-O2", "-o", program, source, "-lcuda", check=True)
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


def build_exports(tests: Sequence[Result], folder: Path) -> list[list[str | Path]]:
    """Exports each test, and returns the commands that run the programs."""

    def one(test: Result) -> list[str | Path]:
        in_c = test["allocator"] in ("driver", "runtime")
        source = folder / f"{test['allocator']}-{test['case'].replace('/', '-')}.{'c' if in_c else 'py'}"
        call(MEMBACK, "export", test["file"], "--allocator", test["allocator"], "-o", source, check=True)
        return [build(source, source.with_suffix(""))] if in_c else ["python3", source]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(one, tests))


def disagreement(test: Result, output: str) -> str | None:
    """Where an exported program's readings differ from the harness's, if they do."""
    rows = [line.split("\t") for line in output.splitlines() if line[:1].isdigit() and not line.endswith("\tend")]
    if len(rows) != len(test["readings"]):
        return f"{len(rows)} readings for {len(test['readings'])}: {output[-300:]}"
    for row, reading in zip(rows, test["readings"], strict=True):
        for meter, printed in zip(("line", "device", "host", "used", "reserved"), row[:-1], strict=False):
            if reading[meter] is not None and printed != str(reading[meter]):
                return f"{reading['label']}: {meter} is {printed} for {reading[meter]}"
    return None
