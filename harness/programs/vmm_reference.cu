// A buffer is closed by releasing a second reference to its memory, so the first one stays.
// The mechanism is that of NVIDIA/cuda-python#2882.
#include "program.h"
#include <cuda.h>

constexpr size_t SIZE = 8 << 20;

static CUdeviceptr open_buffer() {
    CUmemAllocationProp where = {};
    where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    where.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemAccessDesc access = {where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory;
    CUdeviceptr address;
    CHECK(cuMemCreate(&memory, SIZE, &where, 0));  // LEAK
    CHECK(cuMemAddressReserve(&address, SIZE, 0, 0, 0));
    CHECK(cuMemMap(address, SIZE, 0, memory, 0));
    CHECK(cuMemSetAccess(address, SIZE, &access, 1));
    if (fixed) CHECK(cuMemRelease(memory));
    return address;
}

static void close_buffer(CUdeviceptr address) {
    CUmemGenericAllocationHandle memory;
    CHECK(cuMemRetainAllocationHandle(&memory, (void *)address));
    CHECK(cuMemUnmap(address, SIZE));
    CHECK(cuMemAddressFree(address, SIZE));
    CHECK(cuMemRelease(memory));
}

void serve(int) {
    CHECK(cudaSetDevice(0));
    CUdeviceptr buffer = open_buffer();
    fill<<<1, 256>>>((float *)buffer);
    CHECK(cudaDeviceSynchronize());
    close_buffer(buffer);
}
