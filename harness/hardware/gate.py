"""Does a `program` case repeat, alone and beside a neighbour, and fail once gradient checkpointing is off?"""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from common import HERE, MEMBACK, Options, Row, call, detail, neighbour

RUNS = 10


def matches(options: Options, number: int) -> int:
    """1 if it passes and matches its snapshot. A lock folder of its own lets it share the GPU."""
    locks = f"MEMBACK_LOCK_DIR={options.scratch / str(number)}"
    done = call("env", locks, MEMBACK, "run", "cases/programs/training.yaml", "--strict", "--format", "json")
    results = json.loads(done.stdout)["results"]
    return sum((result["verdict"], result["snapshot"]) == ("pass", "same") for result in results)


def gate(options: Options) -> Iterator[Row]:
    for title, beside in ("", nullcontext()), (", beside a neighbour", neighbour()):
        with beside, ThreadPoolExecutor(options.jobs) as pool:
            passed = sum(pool.map(matches, [options] * RUNS, range(RUNS)))
        yield Row([f"The training case, unchanged{title}", f"{passed} of {RUNS} pass and match"], passed == RUNS)

    cases = Path(shutil.copytree(HERE.parent / "cases/programs", options.scratch / "cases/programs"))
    source = (cases / "training.py").read_text()
    (cases / "training.py").write_text(source.replace("CHECKPOINTING = True", "CHECKPOINTING = False"))
    snapshots = shutil.copytree(HERE.parent / "snapshots", options.scratch / "snapshots")
    done = call(MEMBACK, "run", cases / "training.yaml", "--allow-code", "--snapshots", snapshots)
    detail(done.stdout + done.stderr)
    line = 1 + next(number for number, text in enumerate(source.splitlines()) if "if CHECKPOINTING" in text)
    found = next((text for text in done.stdout.splitlines() if text.startswith("peak: ")), "It does not fail")
    yield Row(["The same, with no checkpointing", found], done.returncode == 1 and f"training.py:{line} " in found)
