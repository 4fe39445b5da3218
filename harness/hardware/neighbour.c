/* Allocates and frees 2 MiB to 1 GiB at random, with no pause, until it is killed. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    CUdevice device;
    CUcontext context;
    CUdeviceptr held[4] = {0};
    if (cuInit(0) || cuDeviceGet(&device, 0) || cuDevicePrimaryCtxRetain(&context, device) || cuCtxSetCurrent(context)) return 1;
    puts("ready"), fflush(stdout);
    for (;;) {
        CUdeviceptr *slot = &held[rand() % 4];
        if (*slot) cuMemFree(*slot), *slot = 0;
        else if (cuMemAlloc(slot, (size_t)(rand() % 512 + 1) << 21)) return 1;
    }
}
