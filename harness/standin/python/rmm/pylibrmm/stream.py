"""RMM's streams."""

import standin_runtime as runtime


class Stream:
    def __init__(self, is_default=False):
        self.handle = 0 if is_default else runtime.made_by("cuStreamCreate", 0)

    def __cuda_stream__(self):
        return 0, self.handle

    def synchronize(self):
        runtime.call("cuStreamSynchronize", None)


DEFAULT_STREAM = Stream(is_default=True)
