/* The part of cuBLAS that its double has. */
#pragma once

typedef int cublasStatus_t;
typedef void *cublasHandle_t;
enum { CUBLAS_STATUS_ALLOC_FAILED = 3 };

#define cublasCreate cublasCreate_v2
#define cublasDestroy cublasDestroy_v2
cublasStatus_t cublasCreate(cublasHandle_t *), cublasDestroy(cublasHandle_t);
