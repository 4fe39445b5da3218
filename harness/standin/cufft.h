/* The part of cuFFT that its double has. */
#pragma once

typedef int cufftResult, cufftHandle;
enum { CUFFT_ALLOC_FAILED = 2, CUFFT_INVALID_TYPE = 3, CUFFT_C2C = 0x29 };

cufftResult cufftPlan1d(cufftHandle *, int, int, int), cufftDestroy(cufftHandle);
