"""`%%memback`, which says what a cell left behind and what its peak was.

IPython runs the cell as it would any other. So its lines, its errors and its output stay what they are.
"""

from __future__ import annotations

import sys
from typing import Any

from ._account import follow, take
from ._check import TURN
from ._errors import CheckError, NoGpuError

MAGIC = "%%memback"


def without_the_magic(lines: list[str]) -> list[str]:
    return [f"# {MAGIC}\n", *lines[1:]] if lines and lines[0].strip() == MAGIC else lines


class Cells:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        # What IPython knows of the cell that is being followed. A cell can run others.
        self.running: Any = None

    def before(self, cell: Any) -> None:
        if (cell.raw_cell or "").strip().partition("\n")[0].strip() == MAGIC and self.running is None:
            try:
                take("before-a-cell")
                self.running = cell
            except (CheckError, NoGpuError) as error:
                print(error, file=sys.stderr)

    def after(self, result: Any) -> None:
        if self.running is not None and (result is None or result.info is self.running):
            self.running = None
            sys.modules["IPython.display"].display(take("after-a-cell"))

    def magic(self, line: str, cell: str) -> None:
        """Says what the cell left behind on the GPU, what holds that, and what its peak was."""
        if line.strip():
            raise sys.modules["IPython.core.error"].UsageError(f"{MAGIC} takes no arguments")
        self.shell.run_cell(f"{MAGIC}\n{cell}")


def load(shell: Any) -> None:
    __import__("IPython.display")
    cells = Cells(shell)
    shell.register_magic_function(cells.magic, "cell", "memback")
    shell.input_transformers_cleanup.append(without_the_magic)
    shell.events.register("pre_run_cell", cells.before)
    shell.events.register("post_run_cell", cells.after)
    # A notebook still runs on a machine with no GPU.
    try:
        with TURN:
            follow()
    except (CheckError, NoGpuError) as error:
        print(error, file=sys.stderr)
