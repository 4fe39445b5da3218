"""A double of the calls that memback makes to RMM."""

import standin_runtime as runtime

from . import mr

__version__ = "99.1.0"


class DeviceBuffer:
    ptr = None

    def __init__(self, *, size, stream):
        self.resource, self.size = mr.current[0], size
        self.ptr = self.resource.allocate(size)

    @staticmethod
    def to_device(array, stream):
        buffer = DeviceBuffer(size=len(array), stream=stream)
        runtime.upload(buffer.ptr, array)
        return buffer

    def copy_to_host(self, stream):
        return runtime.download(self.ptr, self.size)

    def __del__(self):
        if self.ptr:
            self.resource.deallocate(self.ptr)
