// A frame's array is overwritten by the next one's, and only its texture is destroyed.
// The mechanism is that of NVIDIA/VisRTX#219.
#include "program.h"

void serve(int) {
    static cudaArray_t frame;
    if (fixed && frame) CHECK(cudaFreeArray(frame));
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    CHECK(cudaMallocArray(&frame, &format, 1024, 768));  // LEAK
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = frame;
    cudaTextureDesc sampling = {};
    cudaTextureObject_t texture;
    CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    CHECK(cudaDestroyTextureObject(texture));
}
