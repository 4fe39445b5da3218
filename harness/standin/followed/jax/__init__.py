"""A double of the part of JAX that the agent follows: the list of live arrays, and the memory profile."""

import json
import sys
import weakref
from collections import Counter, namedtuple
from types import SimpleNamespace

Frame = namedtuple("Frame", "line_num function_name file_name")
Traceback = namedtuple("Traceback", "frames")
live = []


def frames_from(frame):
    here = Frame(frame.f_lineno, frame.f_code.co_name, frame.f_code.co_filename)
    return (here, *frames_from(frame.f_back)) if here.file_name == __file__ else (here,)


class Array:
    def __init__(self, buffer=None, traceback=None, size=512, memory_kind="device"):
        caller = sys._getframe(1)
        self.buffer, self.traceback = buffer or object(), traceback or Traceback(frames_from(caller))
        self.size, self.sharding = size, SimpleNamespace(memory_kind=memory_kind)
        live.append(weakref.ref(self))

    def on_device_size_in_bytes(self):
        return self.size


def device_put(array):
    """The array is on the GPU already."""
    return Array(array.buffer)


def closed_over(array):
    """What a compiled function keeps of a constant."""
    return Array(array.buffer, array.traceback)


class Backend:
    def live_arrays(self):
        return list(filter(None, [array() for array in reversed(live)]))

    def heap_profile(self):
        """A buffer counts for the newest array that has it. A location's id is its line here."""
        newest = {array.buffer: array for array in reversed(self.live_arrays())}
        kinds = Counter((it.size, *(str(frame.line_num) for frame in it.traceback.frames)) for it in newest.values())
        labels = [{"key": "1", "str": "2"}, {"key": "4", "str": "5"}]
        buffers = [
            {"locationId": lines, "value": [str(n), str(n * size)], "label": labels}
            for (size, *lines), n in kinds.items()
        ]
        return {
            "sample": [{"value": ["1", "512"], "label": [{"key": "1", "str": "3"}]}, *buffers],
            "location": [{"id": line, "line": [{"line": line}]} for _, *lines in kinds for line in lines],
            "stringTable": ["", "kind", "buffer", "executable", "device", "cuda:0"],
        }

    def device_count(self):
        return 1

    def local_devices(self):
        return [device]


def pprof_profile_to_json(profile):
    return json.dumps(profile).encode()


class JaxRuntimeError(RuntimeError):
    pass


errors = SimpleNamespace(JaxRuntimeError=JaxRuntimeError)
figures = {"peak_bytes_in_use": 0}
device = SimpleNamespace(memory_stats=lambda: figures, local_hardware_id=0)
sys.modules["jax._src.xla_bridge"] = SimpleNamespace(_backends={"cuda": Backend()})
