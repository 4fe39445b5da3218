
/* ---- the heap of the kernels' malloc: no call says how full it is, so a kernel asks ---- */

static unsigned long long ask_the_heap(const char *kernel, unsigned long long size, unsigned long long value) {
    static CUmodule module;
    static CUstream stream;
    static void *answer;
    static int loaded_in = -1;
    void *arguments[] = {&answer, &size, &value};
    CUfunction function;
    if (loaded_in != generation) {
        CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        CHECK(cuModuleLoadData(&module, HEAP_BLOCKS));
        CHECK(cuMemHostAlloc(&answer, 8, 0));
        loaded_in = generation;
    }
    CHECK(cuModuleGetFunction(&function, module, kernel));
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
    CHECK(cuStreamSynchronize(stream));
    return *(volatile unsigned long long *)answer;
}

static CUresult give_to_heap(Buffer *it) {
    ask_the_heap("give", 0, it->address);
    return CUDA_SUCCESS;
}

HELPER CUresult take_from_heap(Buffer *it) {
    it->address = ask_the_heap("take", (unsigned long long)it->size, 0);
    it->destroy = give_to_heap;
    return it->address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* The room is counted in pieces that are halved from 1 GiB down to 64 B. */
static long long room_in_the_heap(void) { return (long long)ask_the_heap("room", GiB, 64); }
__attribute__((constructor)) static void read_the_heap_too(void) { heap_room = room_in_the_heap; }
