// A shared library whose one function loses the least that the driver hands out.
#include <cuda_runtime.h>

extern "C" void step(int fixed) {
    void *flag;
    cudaMalloc(&flag, 512);  // LEAK
    cudaMemset(flag, 0, 512);
    if (fixed) cudaFree(flag);
}
