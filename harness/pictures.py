"""Makes the manual's pictures, from a recording and from snapshots of real GPUs. It needs Chromium.

usage: cargo build && python3 harness/pictures.py
"""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MEMBACK = os.environ.get("MEMBACK", str(ROOT / "target/debug/memback"))
H100 = "snapshots/nvidia-h100-80gb-hbm3"
# For each picture, its height and the command that writes its page.
PICTURES = {
    "watch": (780, ["explain", "harness/examples/score.memback"]),
    "diff": (1000, ["diff", f"{H100}/580.178.04", f"{H100}/595.45.04-on-580.178.04"]),
}


def photograph(page: Path, picture: Path, height: int) -> None:
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        raise SystemExit("neither chromium nor google-chrome is on the path")
    options = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run", "--hide-scrollbars"]
    options += [f"--user-data-dir={page.parent}/profile", f"--window-size=1180,{height}", f"--screenshot={picture}"]
    # Chromium does not start as root with its sandbox.
    options += ["--no-sandbox"] if os.geteuid() == 0 else []
    subprocess.run([browser, *options, page.as_uri()], check=True, capture_output=True)


def main() -> None:
    for name, (height, arguments) in PICTURES.items():
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "page.html")
            done = subprocess.run([MEMBACK, *arguments, "--html", page], cwd=ROOT, capture_output=True, text=True)
            if not page.exists():
                raise SystemExit(done.stderr)
            photograph(page, ROOT / f"docs/{name}.png", height)
            print(f"wrote docs/{name}.png")


main()
