/* A double of the way in which PyTorch's allocator tells its profiler of each tensor. It is built twice:
 * with -DPROFILER as libc10.so, and without as libc10_cuda.so, which cuts tensors from segments of 2 MiB. */
#include "cuda.h"

#define report _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
void report(CUdeviceptr address, long size, size_t used, size_t reserved, short device);
#define report_no_room _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE
void report_no_room(long size, size_t used, size_t reserved, short device);

#ifdef PROFILER
long reports;
void report(CUdeviceptr address, long size, size_t used, size_t reserved, short device) { reports++; }
void report_no_room(long size, size_t used, size_t reserved, short device) {}
#else
enum { SEGMENT = 2 << 20, TENSOR = 512, CUDA = 1 };
static CUdeviceptr next, end, spare;

CUdeviceptr tensor(int is_reported) {
    CUdeviceptr address = spare;
    spare = 0;
    if (!address) {
        if (next == end) cuMemAlloc(&next, SEGMENT), end = next + SEGMENT;
        address = next;
        next += TENSOR;
    }
    if (is_reported) report(address, TENSOR, 0, 0, CUDA);
    return address;
}

void drop(CUdeviceptr address) {
    report(address, -TENSOR, 0, 0, CUDA);
    spare = address;
}

/* Gives up on the present segment and keeps it, as a cache does when no size fits. */
void strand(void) { spare = next = end = 0; }

/* Refuses a request under a cap, of which the driver never hears. */
void refuse(long size) { report_no_room(size, 0, 0, CUDA); }
#endif
