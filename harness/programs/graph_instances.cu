// A graph is instantiated again for each request, over the instance before it.
// The mechanism is the one that kekzl/imp#1045 guards against.
#include "program.h"

void serve(int) {
    static cudaStream_t stream;
    static float *values;
    static cudaGraphExec_t runnable;
    if (!stream) {
        CHECK(cudaStreamCreate(&stream));
        CHECK(cudaMalloc(&values, 1 << 20));
    }
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int layer = 0; layer < 50; layer++) fill<<<1, 256, 0, stream>>>(values);
    CHECK(cudaStreamEndCapture(stream, &graph));
    if (fixed && runnable) CHECK(cudaGraphExecDestroy(runnable));
    CHECK(cudaGraphInstantiateWithFlags(&runnable, graph, 0));  // LEAK
    CHECK(cudaGraphDestroy(graph));
    CHECK(cudaGraphLaunch(runnable, stream));
    CHECK(cudaStreamSynchronize(stream));
}
