"""Checks the tools that turn a report into a case and back: import, export and watch."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from pathlib import Path

from common import HERE, MEMBACK, build_exports, call, disagreement, run

EXPORTED = {
    "driver": ["reports/warp-auto-free-on-launch", "reports/numba-malloc-in-kernels", "threads/at-once"],
    "runtime": ["reports/f2-six-buffers", "reports/cuda-jl-pool-survives-reset"],
    "torch": ["portable/stream", "frameworks/torch-private-pools", "reports/torchtitan-record-stream"],
    "cupy": ["portable/churn"],
    "numba": ["reports/f3-reset"],
    "rmm-pool": ["frameworks/upload-and-download"],
    "jax-platform": ["reports/jax-platform-allocator"],
}
HOLDER = "import cupy, time; a = cupy.ones(1 << 26); b = cupy.cuda.alloc_pinned_memory(1 << 26); time.sleep({})"

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    original = int(call("python3", HERE / "training.py", folder / "dump.pickle", check=True).stdout)
    notes = call(MEMBACK, "import", folder / "dump.pickle", "-o", folder / "replay.yaml", check=True).stderr
    (replay,) = run(folder / "replay.yaml")
    peak = max(reading.get("max", reading)["reserved"] for reading in replay["readings"])
    print(f"{notes}import: {len(replay['readings'])} steps, {replay['verdict']}, peak reserved {peak} for {original}")
    fine = abs(peak - original) <= 0.05 * original and replay["verdict"] == "pass"

    files = {allocator: [f"cases/{case}.yaml" for case in cases] for allocator, cases in EXPORTED.items()}
    tests = [test for allocator, paths in files.items() for test in run(*paths, "--allocator", allocator)]
    for test, command in zip(tests, build_exports(tests, folder), strict=True):
        done = call(*command)
        wrong = disagreement(test, done.stdout + done.stderr)
        print(f"export {test['case']}::{test['allocator']}: exit {done.returncode}, {wrong or 'agrees'}", flush=True)
        fine &= not wrong and not done.returncode

    orphan = f"python3 -c '{HOLDER.format(6)}' >/dev/null 2>&1 & sleep 3"
    for program, expected in ((["python3", "-c", HOLDER.format(0.3)], "pass"), (["sh", "-c", orphan], "leak")):
        watched = json.loads(call(MEMBACK, "watch", "--format", "json", "--within", "1s", "--", *program).stdout)
        peaks = [max(sample[meter] for sample in watched["samples"]) for meter in ("device", "host")]
        print(f"watch: {watched['verdict']}, {watched['reason']}; peaks {peaks}, holders {watched['holders']}")
        fine &= watched["verdict"] == expected
    # The orphan ends by itself, and should be gone before anything else is measured.
    while any(Path(f"/proc/{holder['pid']}/exe").exists() for holder in watched["holders"] if holder["descendant"]):
        time.sleep(0.1)
sys.exit(not fine)
