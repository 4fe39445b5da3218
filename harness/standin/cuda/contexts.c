/* Contexts, each thread's stack of them, and their limits. */

#define CONTEXT_BYTES (100 * MiB)
#define RESIDENT_THREADS 8192
#define DEFAULT_STACK 1024
#define DEEPEST 65536

static Context primary[MAX_CARDS] = {{0}, {1}};
static int is_retained[MAX_CARDS];

/* The contexts below the current one. */
static __thread Context **below;
static __thread int depth;

static void set_limit(int which, long long bytes) {
    hold(current->device, bytes - current->limits[which]);
    current->limits[which] = bytes;
}

static void end_context(Context *context) {
    for (size_t index = buffer_count; index-- > 0;)
        if (buffers[index].owner == context) drop_buffer(buffers[index].address, -1);
    long long limits = context->limits[CU_LIMIT_STACK_SIZE] + context->limits[CU_LIMIT_MALLOC_HEAP_SIZE];
    hold(context->device, -CONTEXT_BYTES - limits);
    memset(context->limits, 0, sizeof context->limits);
    context->heap_used = 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    note(card_of[device] ? "cuDevicePrimaryCtxRetain 1" : "cuDevicePrimaryCtxRetain 0");
    if (!is_retained[device]) hold(device, CONTEXT_BYTES);
    is_retained[device] = 1;
    *context = &primary[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) { return CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    note(__func__);
    if (is_retained[device]) end_context(&primary[device]);
    is_retained[device] = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    if (!below) below = malloc(DEEPEST * sizeof *below);
    if (depth == DEEPEST) return OUT_OF_MEMORY;
    below[depth++] = current;
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    if (context) *context = current;
    current = depth ? below[--depth] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext *out, unsigned flags, CUdevice device) {
    Context *context = calloc(1, sizeof(Context));
    context->device = device;
    hold(device, CONTEXT_BYTES);
    *out = context;
    return cuCtxPushCurrent_v2(context);
}

CUresult cuCtxDestroy(CUcontext context) {
    end_context(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    if (!current) return INVALID_CONTEXT;
    *device = current->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    CALL;
    finish_frees();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(int which, size_t value) {
    CALL;
    set_limit(which, which == CU_LIMIT_STACK_SIZE ? (value - DEFAULT_STACK) * RESIDENT_THREADS : value);
    return CUDA_SUCCESS;
}
