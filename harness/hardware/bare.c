/* The benchmark's yardstick: 2000 x (alloc, touch, free 64 MiB), with the two reads that memback makes
 * after every step: the card's free memory, and this process's count of shared pages. */
#include <cuda.h>
#include <fcntl.h>
#include <unistd.h>

static int statm;

static int read_meters(void) {
    size_t free_bytes, total;
    char text[128];
    return cuMemGetInfo(&free_bytes, &total) || pread(statm, text, sizeof text, 0) < 0;
}

int main(void) {
    CUdevice device;
    CUcontext context;
    CUdeviceptr buffer;
    statm = open("/proc/self/statm", O_RDONLY);
    if (cuInit(0) || cuDeviceGet(&device, 0) || cuDevicePrimaryCtxRetain(&context, device) || cuCtxSetCurrent(context)) return 1;
    for (int i = 0; i < 2000; i++) {
        if (cuMemAlloc(&buffer, 64 << 20) || read_meters()) return 1;
        if (cuMemsetD8(buffer, 1, 64 << 20) || cuCtxSynchronize() || read_meters()) return 1;
        if (cuMemFree(buffer) || read_meters()) return 1;
    }
    return 0;
}
