/* A double of cuBLAS and of cuFFT, over the stand-in driver. A handle or a plan is one device buffer. */
#include "cublas_v2.h"
#include "cuda.h"
#include "cufft.h"

#define PLANS 64
#define BYTES_A_POINT 64

static CUdeviceptr plans[PLANS];

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    return cuMemAlloc((CUdeviceptr *)handle, 64 << 20) ? CUBLAS_STATUS_ALLOC_FAILED : 0;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) { return cuMemFree((CUdeviceptr)handle); }

cufftResult cufftPlan1d(cufftHandle *plan, int points, int type, int batch) {
    if (type != CUFFT_C2C) return CUFFT_INVALID_TYPE;
    for (*plan = 0; *plan < PLANS; ++*plan)
        if (!plans[*plan]) return cuMemAlloc(&plans[*plan], (size_t)points * BYTES_A_POINT) ? CUFFT_ALLOC_FAILED : 0;
    return CUFFT_ALLOC_FAILED;
}

cufftResult cufftDestroy(cufftHandle plan) {
    CUdeviceptr address = plans[plan];
    plans[plan] = 0;
    return cuMemFree(address);
}
