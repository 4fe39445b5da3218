/* A double of libcudart, over the stand-in driver. The real one needs tables that only NVIDIA's driver has.
 * The signatures and error codes are those of cuda_runtime_api.h. Build it with -DVERSION=12080 or the like. */
#include "cuda.h"

enum { INSUFFICIENT_DRIVER = 35 };

/* The driver's codes that these calls can give have the same numbers in the runtime. */
typedef int cudaError_t;

CUresult cuDriverGetVersion(int *), cuMemAllocAsync(CUdeviceptr *, size_t, CUstream);

static __thread int current_device;

cudaError_t cudaRuntimeGetVersion(int *version) {
    *version = VERSION;
    return CUDA_SUCCESS;
}

/* A runtime works on any driver of its own major version or a later one. From CUDA 12 on, this makes the context. */
cudaError_t cudaSetDevice(int ordinal) {
    int driver_version;
    CUdevice device;
    CUcontext context;
    cuDriverGetVersion(&driver_version);
    if (driver_version / 1000 < VERSION / 1000) return INSUFFICIENT_DRIVER;
    cuInit(0);
    CUresult found = cuDeviceGet(&device, ordinal);
    if (found != CUDA_SUCCESS) return found;
    current_device = ordinal;
    cuDevicePrimaryCtxRetain(&context, device);
    return cuCtxSetCurrent(context);
}

cudaError_t cudaDeviceReset(void) { return cuDevicePrimaryCtxReset(current_device); }

cudaError_t cudaMalloc(void **out, size_t size) { return cuMemAlloc((CUdeviceptr *)out, size); }
cudaError_t cudaMallocManaged(void **out, size_t size, unsigned flags) { return cuMemAllocManaged((CUdeviceptr *)out, size, flags); }
cudaError_t cudaMallocHost(void **out, size_t size) { return cuMemHostAlloc(out, size, 0); }
cudaError_t cudaMallocAsync(void **out, size_t size, CUstream stream) { return cuMemAllocAsync((CUdeviceptr *)out, size, stream); }
cudaError_t cudaHostRegister(void *address, size_t size, unsigned flags) { return cuMemHostRegister(address, size, flags); }

cudaError_t cudaFree(void *address) { return cuMemFree((CUdeviceptr)address); }
cudaError_t cudaFreeHost(void *address) { return cuMemFreeHost(address); }
cudaError_t cudaFreeAsync(void *address, CUstream stream) { return cuMemFreeAsync((CUdeviceptr)address, stream); }
cudaError_t cudaHostUnregister(void *address) { return cuMemHostUnregister(address); }

cudaError_t cudaStreamCreate(CUstream *stream) { return cuStreamCreate(stream, 0); }
cudaError_t cudaStreamDestroy(CUstream stream) { return cuStreamDestroy(stream); }
