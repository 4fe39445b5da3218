"""Checks that `import` replays a PyTorch training loop, and that `watch` sees what a process leaves behind."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from pathlib import Path

from common import HERE, MEMBACK, call, run

# A run passes only if it repeats something.
HOLDER = (
    "import cupy, time; b = cupy.cuda.alloc_pinned_memory(1 << 26); "
    "[float(cupy.ones(1 << 26)[0]) for _ in range(20)]; time.sleep({})"
)

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    original = int(call("python3", HERE / "training.py", folder / "dump.pickle", check=True).stdout)
    notes = call(MEMBACK, "import", folder / "dump.pickle", "-o", folder / "replay.yaml", check=True).stderr
    (replay,) = run(folder / "replay.yaml")
    peak = max(reading.get("max", reading)["reserved"] for reading in replay["readings"])
    print(f"{notes}import: {len(replay['readings'])} steps, {replay['verdict']}, peak reserved {peak} for {original}")
    fine = abs(peak - original) <= 0.05 * original and replay["verdict"] == "pass"

    orphan = f"python3 -c '{HOLDER.format(6)}' >/dev/null 2>&1 & sleep 3"
    for program, expected in ((["python3", "-c", HOLDER.format(0.3)], "pass"), (["sh", "-c", orphan], "leak")):
        watched = json.loads(call(MEMBACK, "watch", "--format", "json", "--within", "1s", "--", *program).stdout)
        peaks = [max(sample[meter] for sample in watched["samples"]) for meter in ("device", "host")]
        print(f"watch: {watched['verdict']}, {watched['reason']}; peaks {peaks}, holders {watched['holders']}")
        fine &= watched["verdict"] == expected and peaks[0] >= 1 << 29 and peaks[1] >= 1 << 26
    # The orphan ends by itself, and should be gone before anything else is measured.
    while any(Path(f"/proc/{holder['pid']}/exe").exists() for holder in watched["holders"] if holder["descendant"]):
        time.sleep(0.1)
sys.exit(not fine)
