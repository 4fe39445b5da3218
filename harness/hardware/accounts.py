"""Does an account add up to nvidia-smi, and do its remedies and holders free what it says?"""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from common import HERE, MEMBACK, PROGRAMS, Command, Options, Result, Row, build, call, detail

MIB = 1 << 20
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
ASYNC = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
A_SHARE = {"XLA_PYTHON_CLIENT_PREALLOCATE": "true", "XLA_PYTHON_CLIENT_MEM_FRACTION": ".05"}
ON_DEMAND = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
NO_POOL = {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}
# A title, the function in kept.py, its variables, the words of the remedy, and the variables that are the remedy.
Way = tuple[str, str | None, dict[str, str], str, dict[str, str] | None]
WAYS: list[Way] = [
    ("PyTorch", "torch_cache", {}, "empty_cache()", None),
    ("PyTorch, expandable", "torch_cache", EXPANDABLE, "empty_cache()", None),
    ("PyTorch, async", "torch_cache", ASYNC, "empty_cache()", None),
    ("PyTorch, a fragment", "torch_fragment", {}, "expandable_segments:True", EXPANDABLE),
    ("CuPy", "cupy_pool", {}, "free_all_blocks()", None),
    ("JAX", "jax_pool", A_SHARE, "PREALLOCATE=false", ON_DEMAND),
    ("JAX, on demand", "jax_pool", ON_DEMAND, "ALLOCATOR=platform", NO_POOL),
    ("Numba", "numba_frees", {}, "deallocations.clear()", None),
    ("Plain CUDA", None, {}, "cudaMemPoolTrimTo", None),
]
HOLDERS = ["latent_cache", "lightning_meters", "finetune_service", "trainer_epochs", "benchmark_models"]


@dataclass
class Run:
    report: Result
    own_peak: int
    # nvidia-smi's figure, before and after the remedy.
    before: int
    after: int


def usage(pid: int) -> int:
    listed = call("nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits", check=True)
    return int(dict(line.split(", ") for line in listed.stdout.splitlines())[str(pid)]) * MIB


def run(command: Command, variables: dict[str, str]) -> Run:
    """The report is asked for while the program waits."""
    watch = [MEMBACK, "watch", "--", *command]
    with subprocess.Popen(watch, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | variables) as process:
        assert process.stdin and process.stdout
        own_peak = int(process.stdout.readline())
        report = json.loads(call(MEMBACK, "explain", "--pid", str(process.pid), "--format", "json").stdout)
        pid = report["accounts"][0]["pid"]
        before = usage(pid)
        os.write(process.stdin.fileno(), b"\n")
        process.stdout.readline()
        after = usage(pid)
        process.communicate()
    return Run(report, own_peak, before, after)


def is_within(share: float, one: int, other: int) -> bool:
    return abs(one - other) <= share * other


def beside(one: int, other: int) -> str:
    return f"{one / MIB:.0f} / {other / MIB:.0f}" if other else "none"


def account_for(way: Way, options: Options) -> Row:
    title, function, variables, remedy, remedying = way
    command: Command = (
        ["python3", HERE / "kept.py", function] if function else [build(HERE / "kept.cu", options.scratch / "kept")]
    )
    found = run(command, variables)
    detail(f"{title}: {found.report['summary']}")
    peak, now = found.report["accounts"]
    promised = max(row["bytes"] for row in now["other_rows"])
    # A framework does not count what libraries take from the driver by themselves.
    most = sum(site["bytes"] for site in peak["sites"] if site["library"] in (None, "PyTorch"))
    if "about twice its peak" in found.report["summary"]:
        promised -= peak["live"] - now["live"] + most
    returned = found.before - (run(command, remedying).before if remedying else found.after)
    is_right = is_within(0.01, now["total"], found.before) and remedy in found.report["summary"]
    is_right &= is_within(0.05, returned, promised)
    is_right &= not found.own_peak or is_within(0.01, most, found.own_peak)
    figures = [beside(now["total"], found.before), beside(most, found.own_peak), beside(promised, returned)]
    return Row([title, *figures], is_right)


def accounts(options: Options) -> Iterator[Row]:
    with ThreadPoolExecutor(options.jobs) as pool:
        yield from pool.map(account_for, WAYS, [options] * len(WAYS))


def drop_the_holder(name: str) -> Row:
    program = PROGRAMS / "lifelike" / f"{name}.py"
    report = json.loads(call(MEMBACK, "watch", "--format", "json", "--", "python3", program, "leak").stdout)
    end = next(account for account in report["accounts"] if account["moment"] == "end")
    holder = end["holders"][0]
    freed = int(call("python3", HERE / "dropping.py", holder["name"], program, "leak", check=True).stdout.split()[-1])
    return Row(
        [f"{name}.py", f"`{holder['name']}`", beside(holder["bytes"], freed)], is_within(0.05, holder["bytes"], freed)
    )


def holders(options: Options) -> Iterator[Row]:
    with ThreadPoolExecutor(options.jobs) as pool:
        yield from pool.map(drop_the_holder, HOLDERS)
