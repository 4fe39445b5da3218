"""Plants each fault in the real driver and the real frameworks, and checks the verdict and the cause."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from common import HERE, run, summary

# A hang takes the whole timeout, and a cost that is paid once is followed for half of it.
TIMEOUTS = {"hang": "timeout: 3s\n", "no-trim": "timeout: 20s\n"}

failures = 0
for line in (HERE / "faults.txt").read_text().splitlines():
    if line.startswith("#") or "managed" in line:
        continue
    fault, allocator, case, expected = line.split(maxsplit=3)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.yaml")
        path.write_text(Path(f"cases/{case}.yaml").read_text() + TIMEOUTS.get(fault, ""))
        # Of a matrix, the last combination is the largest.
        result = run(path, "--fault", fault, "--allocator", allocator)[-1]
    failures += summary(result) != expected
    state = "caught" if summary(result) == expected else f"MISSED, expected {expected}"
    print(f"{fault:28}{case}::{allocator}: {summary(result)}, {result['bytes']} B, end {result['end']} ({state})")
sys.exit(failures > 0)
