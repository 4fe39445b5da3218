
/* ---- cuFFT plans ---- */

#include <cufft.h>

static CUresult from_cufft(cufftResult status) {
    return status == CUFFT_ALLOC_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : status ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

static CUresult destroy_cufft(Buffer *it) { return from_cufft(cufftDestroy((cufftHandle)it->address)); }

static CUresult create_cufft(Buffer *it) {
    cufftHandle plan = 0;
    CUresult code = from_cufft(cufftPlan1d(&plan, (int)it->size, CUFFT_C2C, 1));
    it->address = (CUdeviceptr)plan, it->destroy = destroy_cufft;
    return code;
}
