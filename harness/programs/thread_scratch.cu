// Each request gets a new thread, and each thread a scratch buffer that outlives it.
// The mechanism is that of arrayfire/arrayfire#3702.
#include "program.h"
#include <thread>

static thread_local float *scratch;

static void solve() {
    if (!scratch) CHECK(cudaMalloc(&scratch, 4 << 20));  // LEAK
    fill<<<1, 256, 0, cudaStreamPerThread>>>(scratch);
    CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    if (fixed) CHECK(cudaFree(scratch));
}

void serve(int) {
    std::thread first(solve), second(solve);
    first.join();
    second.join();
}
