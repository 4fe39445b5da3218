// Leaves memory in the driver's pool, and trims that when it is told to. It speaks as kept.py does.
#include <cstdint>
#include <cstdio>

int main() {
    cudaMemPool_t pool;
    uint64_t all = UINT64_MAX, peak;
    void *kept, *buffers[4];
    cudaMalloc(&kept, 64 << 20);
    cudaDeviceGetDefaultMemPool(&pool, 0);
    cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &all);
    for (void *&buffer : buffers) cudaMallocAsync(&buffer, 200 << 20, 0);
    for (void *buffer : buffers) cudaFreeAsync(buffer, 0);
    cudaDeviceSynchronize();
    cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &peak);
    printf("%lu\n", peak + (64 << 20)), fflush(stdout), getchar();
    cudaMemPoolTrimTo(pool, 0);
    puts("0"), fflush(stdout), getchar();
}
