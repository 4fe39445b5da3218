"""RMM's resources. Both pools keep what is freed until they are dropped, and neither reuses it."""

from types import SimpleNamespace

import standin_runtime as runtime

current = []


def set_current_device_resource(resource):
    current[:] = [resource]


class CudaMemoryResource:
    allocate = staticmethod(runtime.malloc)
    deallocate = staticmethod(runtime.free)


def LimitingResourceAdaptor(upstream, allocation_limit):
    return upstream


class PoolMemoryResource:
    def __init__(self, upstream, initial_pool_size):
        self.upstream, self.blocks = upstream, {}
        assert initial_pool_size == 0

    def allocate(self, size):
        address = self.upstream.allocate(size)
        self.blocks[address] = size
        return address

    def deallocate(self, address):
        pass

    def pool_size(self):
        return sum(self.blocks.values())

    def __del__(self):
        for address in self.blocks:
            self.upstream.deallocate(address)


def CudaAsyncMemoryResource(initial_pool_size):
    return PoolMemoryResource(CudaMemoryResource(), initial_pool_size)


class StatisticsResourceAdaptor:
    def __init__(self, upstream):
        self.upstream, self.live = upstream, {}

    def get_upstream(self):
        return self.upstream

    def allocate(self, size):
        address = self.upstream.allocate(size)
        self.live[address] = size
        return address

    def deallocate(self, address):
        del self.live[address]
        self.upstream.deallocate(address)

    @property
    def allocation_counts(self):
        return SimpleNamespace(current_bytes=sum(self.live.values()), current_count=len(self.live))
