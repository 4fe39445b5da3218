"""JAX's arrays, which the `platform` allocator frees as soon as they are dropped."""

import standin_runtime as runtime

uint8 = None


class Array:
    def __init__(self, size):
        self.address, self.size = runtime.malloc(size), size

    def copy_to_host_async(self):
        return runtime.download(self.address, self.size)

    def block_until_ready(self):
        return self

    def unsafe_buffer_pointer(self):
        return self.address

    def __del__(self):
        runtime.free(self.address)


def empty(shape, dtype, *, device):
    runtime.set_device(device.ordinal)
    return Array(shape)
