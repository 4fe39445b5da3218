"""Does the program that `memback export` writes for a test print the readings that the harness took?

All the `driver` tests are tried, and a few of each other allocator.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import MEMBACK, Command, Options, Result, Row, build, call, detail, run

OTHERS = {
    "runtime": ["reports/f2-six-buffers", "reports/cuda-jl-pool-survives-reset"],
    "torch": ["portable/stream", "frameworks/torch-private-pools", "reports/torchtitan-record-stream"],
    "cupy": ["portable/churn"],
    "numba": ["reports/f3-reset"],
    "rmm-pool": ["frameworks/upload-and-download"],
    "jax-platform": ["reports/jax-platform-allocator"],
}


def export(test: Result, folder: Path) -> Command:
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


def exports(options: Options) -> Iterator[Row]:
    tests = run("cases", "--allow-code", "--allocator", "driver")
    for allocator, cases in OTHERS.items():
        found = run(*(f"cases/{case}.yaml" for case in cases), "--allocator", allocator)
        if not found:
            yield Row([f"Exported programs for `{allocator}`", "It is not installed"], is_right=False)
        tests += found
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        commands = list(pool.map(export, tests, [options.scratch] * len(tests)))
    agreeing = 0
    for test, command in zip(tests, commands, strict=True):
        done = call(*command)
        wrong = disagreement(test, done.stdout + done.stderr)
        # A control is meant to leak or to fail, and its program says so too.
        if not wrong and done.returncode and test["observed"] == "pass":
            wrong = f"it exited {done.returncode}"
        agreeing += not wrong
        detail(f"{test['case']}::{test['allocator']}: {wrong or 'agrees'}")
    yield Row(["Exported programs", f"{agreeing} of {len(tests)} print the harness's readings"], agreeing == len(tests))
