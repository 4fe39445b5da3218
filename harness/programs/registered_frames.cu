// Each frame of a recording is page-locked for its upload, and every fourth one stays so.
#include "program.h"

constexpr size_t FRAME = 1 << 20;

void serve(int round) {
    static float *on_device;
    if (!on_device) CHECK(cudaMalloc(&on_device, FRAME));
    void *frame = aligned_alloc(4096, FRAME);
    CHECK(cudaHostRegister(frame, FRAME, cudaHostRegisterDefault));  // LEAK
    CHECK(cudaMemcpy(on_device, frame, FRAME, cudaMemcpyHostToDevice));
    bool is_key_frame = round % 4 == 0;
    if (is_key_frame && !fixed) return;
    CHECK(cudaHostUnregister(frame));
    free(frame);
}
