"""Does the program that `memback export` writes for a test print the readings that the harness took?

usage: exports.py RESULTS.json

The file is from `memback run --format json`. All of its `driver` tests are tried, and a few of each other allocator.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import MEMBACK, Result, build, call

OTHERS = {
    "runtime": ["reports/f2-six-buffers", "reports/cuda-jl-pool-survives-reset"],
    "torch": ["portable/stream", "frameworks/torch-private-pools", "reports/torchtitan-record-stream"],
    "cupy": ["portable/churn"],
    "numba": ["reports/f3-reset"],
    "rmm-pool": ["frameworks/upload-and-download"],
    "jax-platform": ["reports/jax-platform-allocator"],
}


def is_wanted(test: Result) -> bool:
    is_listed = test["case"] in OTHERS.get(test["allocator"], [])
    return test["verdict"] != "skip" and (test["allocator"] == "driver" or is_listed)


def export(test: Result, folder: Path) -> list[str | Path]:
    """Returns the command that runs the program."""
    in_c = test["allocator"] in ("driver", "runtime")
    _, mark, combination = test["case"].partition("@")
    name = "".join(letter if letter.isalnum() else "-" for letter in f"{test['allocator']}-{test['case']}")
    source = folder / f"{name}.{'c' if in_c else 'py'}"
    case = test["file"] + mark + combination
    call(MEMBACK, "export", case, "--allocator", test["allocator"], "-o", source, check=True)
    return [build(source, source.with_suffix(""))] if in_c else ["python3", source]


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


tests = [test for test in json.loads(Path(sys.argv[1]).read_text())["results"] if is_wanted(test)]
missing = {"driver", *OTHERS} - {test["allocator"] for test in tests}
if missing:
    print("the run has nothing to try of", ", ".join(sorted(missing)))
agreeing = 0
with tempfile.TemporaryDirectory() as scratch:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        commands = list(pool.map(export, tests, [Path(scratch)] * len(tests)))
    for test, command in zip(tests, commands, strict=True):
        done = call(*command)
        wrong = disagreement(test, done.stdout + done.stderr)
        # A control is meant to leak or to fail, and its program says so too.
        if not wrong and done.returncode and test["observed"] == "pass":
            wrong = f"it exited {done.returncode}"
        agreeing += not wrong
        print(f"{test['case']}::{test['allocator']}: {wrong or 'agrees'}", flush=True)
print(f"{agreeing} of {len(tests)} agree")
sys.exit(bool(missing) or agreeing < len(tests))
