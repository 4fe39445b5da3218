"""Do `%%memback` and `memback.account()` explain the real frameworks, in a real IPython kernel?

It needs the wheel and ipykernel.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from common import HERE, Options, Row, call, detail

FAILING = """%%memback
def train():
    batch = torch.ones(50 << 20, device="cuda")
    raise ValueError
train()"""
# Each makes `early`, of 200 MiB.
FRAMEWORKS = {
    "PyTorch": "import torch; early = torch.ones(50 << 20, device='cuda')",
    "CuPy": "import cupy; early = cupy.ones(50 << 20, 'float32')",
    "JAX": "import os; os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] = 'false'; "
    "import jax; early = jax.numpy.ones(50 << 20).block_until_ready()",
    "Numba": "from numba import cuda; early = cuda.device_array(50 << 20, 'float32')",
}
ASKING = "import json, memback; account = memback.account(); print(json.dumps(account)); print(account)"
MIB = 1 << 20


def shown_by(*cells: str) -> list[str]:
    outputs = json.loads(call("python3", HERE / "kernel.py", json.dumps(cells), check=True).stdout)
    texts = [output["text/plain"] for output in outputs]
    detail("\n".join(texts))
    return texts


def failing_cell() -> Row:
    remedy = "import gc, memback; gc.collect(); memback.account()['live']"
    _, failed, _, live = shown_by("import torch\n%load_ext memback", FAILING, "1/0", remedy)
    is_right = "the cell left 200 MiB behind" in failed and "<cell 2>:3; the last traceback keeps" in failed
    result = f"The line and the traceback are {'named' if is_right else 'not named'}, and the remedy leaves {live} B"
    return Row(["A notebook's cell that fails", result], is_right and live == "0")


def earlier_buffer(framework: str) -> Row:
    _, printed = shown_by(FRAMEWORKS[framework], ASKING)
    holders = json.loads(printed.partition("\n")[0] or "{}").get("holders", [])
    held = sum(holder["bytes"] for holder in holders if holder["name"] == "early")
    title = f"`memback.account()`, with 200 MiB of {framework} from before"
    return Row([title, f"Its name holds {held / MIB:.0f} MiB"], held == 200 * MIB)


def notebook(options: Options) -> Iterator[Row]:
    with ThreadPoolExecutor(options.jobs) as pool:
        checks = [pool.submit(failing_cell), *(pool.submit(earlier_buffer, name) for name in FRAMEWORKS)]
        yield from (check.result() for check in checks)
