"""The benchmark that needs no GPU: time and peak memory for large inputs, on the simulated one.

usage: scale.py [MEMBACK]
"""

from __future__ import annotations

import multiprocessing
import os
import pickle
import random
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from simulated import Program

PAIR = "  - alloc: {name: a, size: 64 MiB}\n  - free: a\n"


def events(count: int) -> Iterator[tuple[bool, int, int]]:
    """Random allocations and frees, which have no loops to fold: whether it allocates, the address, the size."""
    chance = random.Random(1)
    live: list[tuple[int, int]] = []
    for number in range(count):
        if len(live) >= count - number or (live and chance.random() < len(live) / 2000):
            yield (False, *live.pop(chance.randrange(len(live))))
        else:
            live.append((0x7F00_0000_0000 + 512 * number, chance.randrange(1, 1 << 20)))
            yield (True, *live[-1])


def recording(allocations: int, stacks: int) -> bytes:
    """A program whose 100 newest buffers are live, however long it runs."""
    program, live = Program(random.Random(1)), deque[int]()
    program.has_temporaries = False
    for step in program.steps(allocations):
        live.append(program.get(caller=step % stacks))
        if len(live) > 100:
            program.free(live.popleft())
    return program.recording()


def write_inputs(folder: Path) -> None:
    for name, allocations, stacks in ("short", 100_000, 200), ("long", 1_000_000, 200), ("stacks", 200_000, 200_000):
        (folder / f"{name}.memback").write_bytes(recording(allocations, stacks))
    (folder / "many").mkdir()
    for number in range(1000):
        (folder / f"many/{number}.yaml").write_text("steps:\n" + PAIR * 5)
    for steps in (10_000, 100_000, 1_000_000):
        (folder / f"{steps}.yaml").write_text("steps:\n" + PAIR * (steps // 2))
    pair = "  - alloc: {{name: b{0}, size: {0}, kind: pooled, stream: s}}\n  - free: b{0}\n"
    named = "".join(pair.format(number) for number in range(1, 500_000))
    (folder / "named.yaml").write_text("setup: [create: {name: s, kind: stream}]\nsteps:\n" + named)
    values = "{for: {n: {from: 1, to: 100_000}}, steps: [" + "alloc: {name: a, size: $n}, free: a, " * 4 + "]}"
    (folder / "values.yaml").write_text(f"steps: [repeat: {values}]")
    body = "[alloc: {name: a, size: 64 MiB}, touch: a, free: a]"
    (folder / "repeats.yaml").write_text(f"steps: [repeat: {{times: 1000000, steps: {body}}}]")
    trace = list(events(1_000_000))
    rows = (f"1,t,{'allocate' if new else 'free'},{address:#x},{size},0\n" for new, address, size in trace)
    (folder / "log.csv").write_text("Thread,Time,Action,Pointer,Size,Stream\n" + "".join(rows))
    frames = [{"filename": "train.py", "line": line, "name": "step"} for line in range(20)]
    entries = [
        {"action": "alloc" if new else "free_completed", "addr": at, "size": size, "stream": 0, "frames": list(frames)}
        for new, at, size in trace
    ]
    (folder / "dump.pickle").write_bytes(pickle.dumps({"segments": [], "device_traces": [entries]}))


def main() -> None:
    memback = Path(sys.argv[1] if len(sys.argv) > 1 else "target/release/memback").resolve()
    run = "run --device sim --no-snapshots"
    commands = {
        "list 1,000 cases": "list many",
        "load 1,000,000 steps": "check 1000000.yaml",
        "load 1,000,000 steps with 500,000 names": "check named.yaml",
        "load 800,000 steps from a loop with values": "check values.yaml",
        "run 10,000 steps": f"{run} 10000.yaml",
        "run 100,000 steps": f"{run} 100000.yaml",
        "run 1,000,000 repeats": f"{run} repeats.yaml",
        "import 1,000,000 RMM events": "import log.csv -o a.yaml",
        "import 1,000,000 PyTorch events": "import dump.pickle -o b.yaml",
        "explain 100,000 allocations": "explain short.memback",
        "explain 1,000,000 allocations, with the same live set": "explain long.memback",
        "explain 200,000 allocations, each with a stack of its own": "explain stacks.memback",
    }
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak starts from its parent's size, so this process has to stay small.
        writer = multiprocessing.Process(target=write_inputs, args=[Path(folder)])
        writer.start()
        writer.join()
        for title, command in commands.items():
            start = time.perf_counter()
            child = subprocess.Popen([memback, *command.split()], cwd=folder, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            print(f"{title}: {time.perf_counter() - start:.2f} s, {usage.ru_maxrss // 1024} MiB, status {status}")


if __name__ == "__main__":
    main()
