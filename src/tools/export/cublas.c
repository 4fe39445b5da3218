
/* ---- cuBLAS handles ---- */

#include <cublas_v2.h>

static CUresult from_cublas(cublasStatus_t status) {
    return status == CUBLAS_STATUS_ALLOC_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : status ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

static CUresult destroy_cublas(Buffer *it) { return from_cublas(cublasDestroy((cublasHandle_t)it->address)); }

static CUresult create_cublas(Buffer *it) {
    it->destroy = destroy_cublas;
    return from_cublas(cublasCreate((cublasHandle_t *)&it->address));
}
