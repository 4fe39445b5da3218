"""Judges the `step` of Python programs in three ways: by `memback call`, by the case that saves, and under pytest.

A program has `setup(fixed)` and `step(state)`, and the comment `LEAK` marks the line to blame. The package must be
installed for this interpreter, with pytest.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import HERE, MEMBACK, PROGRAMS, Options, Row, detail

TEST = """
import pytest
import {module} as program

@pytest.fixture(scope="module")
def state():
    return program.setup({fixed})

@pytest.mark.memback
def test_step(state):
    program.step(state)
"""
FIXTURE_TEST = """
import {module} as program

def test_step(memback):
    memback(program.step, setup=lambda: program.setup({fixed}))
"""
Result = tuple[str, list[int], str]


def run(command: list[str], folder: str, program: Path) -> subprocess.CompletedProcess[str]:
    # Each trial has a lock of its own, so that the others are its neighbours.
    path = os.pathsep.join(filter(None, [str(program.parent), os.environ.get("PYTHONPATH")]))
    env = {**os.environ, "MEMBACK_LOCK_DIR": folder, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=200)


def from_json(report: dict[str, Any]) -> Result:
    blamed = [site for site in report["sites"] if site["blamed"]]
    remark = next((site["held_by"] for site in blamed if site["held_by"]), report["reason"] or "")
    return report["verdict"], sorted({site["line"] or 0 for site in blamed}), remark


def by_call(program: Path, fixed: bool, folder: str) -> Result:
    arguments = [f"{program}:step", "--setup", "setup", "--arg", str(fixed), "--save", "case.yaml", "--format", "json"]
    return from_json(json.loads(run([MEMBACK, "call", *arguments], folder, program).stdout))


def by_case(program: Path, fixed: bool, folder: str) -> Result:
    arguments = ["case.yaml", "--allow-code", "--no-snapshots", "--format", "json"]
    return from_json(json.loads(run([MEMBACK, "run", *arguments], folder, program).stdout)["results"][0])


def by_pytest(program: Path, fixed: bool, folder: str) -> Result:
    """One test has the marker, and in another process one has the fixture. Both must agree."""
    results = []
    for test in (TEST, FIXTURE_TEST):
        text = test.format(module=program.stem, fixed=fixed)
        Path(folder, "test_program.py").write_text(text)
        out = run([sys.executable, "-m", "pytest", "-q", "--memback-require-gpu"], folder, program).stdout
        verdict = "pass" if " 1 passed" in f" {out.splitlines()[-1]}" else "leak" if "leak: " in out else out[-2000:]
        lines = sorted({int(line) for line in re.findall(rf"--> \S*{program.name}:(\d+)", out)})
        results.append((verdict, lines, "".join(re.findall("held by (.*)", out)[:1])))
    return results[0] if results[0][:2] == results[1][:2] else (f"two answers: {results}", [], "")


def trial(program: Path, fixed: bool) -> int:
    """Prints a line for each way, and returns how many were wrong."""
    marked = [number for number, line in enumerate(program.read_text().splitlines(), 1) if line.endswith("# LEAK")]
    expected = ("pass", []) if fixed else ("leak", marked)
    wrong = 0
    with tempfile.TemporaryDirectory() as folder:
        for way in (by_call, by_case, by_pytest):
            try:
                verdict, lines, remark = way(program, fixed, folder)
            except (ValueError, IndexError, subprocess.TimeoutExpired) as error:
                verdict, lines, remark = "no result", [], repr(error)
            is_right = (verdict, lines) == expected
            wrong += not is_right
            name = f"{program.name} {'fixed' if fixed else 'leak'} {way.__name__}"
            detail(f"{'right' if is_right else 'WRONG'} {name}: {verdict} {lines} {remark}")
    return wrong


def functions(options: Options) -> Iterator[Row]:
    sources = [path.resolve() for folder in (HERE / "stepped", PROGRAMS) for path in sorted(folder.rglob("*.py"))]
    programs = [path for path in sources if "def setup(fixed" in path.read_text() and "def step(" in path.read_text()]
    trials = [(path, False) for path in programs if "# LEAK" in path.read_text()] + [(path, True) for path in programs]
    with ThreadPoolExecutor(options.jobs) as pool:
        wrong = sum(pool.map(lambda pair: trial(*pair), trials))
    result = f"{3 * len(trials) - wrong} of {3 * len(trials)} have the right verdict and line"
    yield Row([f"{len(programs)} functions, by `call`, as a case and under pytest", result], wrong == 0)
