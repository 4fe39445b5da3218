"""Runs a PyTorch program, drops a holder, and prints how many bytes that has freed.

usage: dropping.py HOLDER PROGRAM ARGUMENT...
"""

import gc
import re
import sys
from pathlib import Path

import torch

holder, sys.argv = sys.argv[1], sys.argv[2:]
names = {"__name__": "__main__"}
exec(compile(Path(sys.argv[0]).read_text(), sys.argv[0], "exec"), names)
if "cycles" not in holder:
    gc.collect()
before = torch.cuda.memory_allocated()
for name in re.split(", | and ", holder) if "cycles" not in holder else []:
    exec(f"{name} = None", names)
gc.collect()
print(before - torch.cuda.memory_allocated())
