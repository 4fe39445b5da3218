"""A double of the part of JAX that the agent follows: the list of live arrays, each with its traceback."""

import sys
import weakref
from collections import namedtuple
from types import SimpleNamespace

Frame = namedtuple("Frame", "line_num function_name file_name")
Traceback = namedtuple("Traceback", "frames")
live = []


class Array:
    nbytes = 512

    def __init__(self):
        caller = sys._getframe(1)
        code = caller.f_code
        self.traceback = Traceback((Frame(caller.f_lineno, code.co_name, code.co_filename),))
        live.append(weakref.ref(self))


class JaxRuntimeError(RuntimeError):
    pass


errors = SimpleNamespace(JaxRuntimeError=JaxRuntimeError)
figures = {"peak_bytes_in_use": 0}
device = SimpleNamespace(memory_stats=lambda: figures, local_hardware_id=0)
backend = SimpleNamespace(
    live_arrays=lambda: list(filter(None, [array() for array in live])),
    device_count=lambda: 1,
    local_devices=lambda: [device],
)
sys.modules["jax._src.xla_bridge"] = SimpleNamespace(_backends={"cuda": backend})
