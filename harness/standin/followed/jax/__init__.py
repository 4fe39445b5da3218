"""A double of the part of JAX that the agent follows: the list of live arrays, each with its traceback."""

import sys
import weakref
from types import SimpleNamespace

live = []


class Array:
    nbytes = 512

    def __init__(self):
        caller = sys._getframe(1)
        code = caller.f_code
        frame = SimpleNamespace(line_num=caller.f_lineno, function_name=code.co_name, file_name=code.co_filename)
        self.traceback = SimpleNamespace(frames=[frame])
        live.append(weakref.ref(self))


backend = SimpleNamespace(live_arrays=lambda: list(filter(None, [array() for array in live])))
sys.modules["jax._src.xla_bridge"] = SimpleNamespace(_backends={"cuda": backend})
