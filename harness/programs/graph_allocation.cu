// A graph allocates a buffer, and destroying the graph does not free it.
// The mechanism is that of NVIDIA/warp#1429.
#include "program.h"

void serve(int) {
    static cudaStream_t stream;
    if (!stream) CHECK(cudaStreamCreate(&stream));
    float *state;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMallocAsync(&state, 16 << 20, stream));  // LEAK
    fill<<<1, 256, 0, stream>>>(state);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiateWithFlags(&runnable, graph, cudaGraphInstantiateFlagAutoFreeOnLaunch));
    for (int launch = 0; launch < 3; launch++) CHECK(cudaGraphLaunch(runnable, stream));
    if (fixed) CHECK(cudaFreeAsync(state, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaGraphExecDestroy(runnable));
    CHECK(cudaGraphDestroy(graph));
}
