/* Device, managed, pinned and registered memory: allocating, asking about, copying and sharing it. */

enum { WRITE_COMBINED = 4 };

CUresult cuMemGetInfo(size_t *left, size_t *total) {
    if (!current) return INVALID_CONTEXT;
    *left = free_on(card_of[current->device]);
    *total = TOTAL;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *out, int which, CUdeviceptr address) {
    enum { MEMORY_TYPE = 2, HOST_POINTER = 4, BUFFER_ID = 7, RANGE_START = 11, RANGE_SIZE = 12 };
    enum { TYPE_HOST = 1, TYPE_DEVICE = 2 };
    __attribute__((cleanup(leave))) int entered = enter();
    Buffer *buffer = buffer_around(address);
    if (!buffer) return INVALID_VALUE;
    int on_host = buffer->kind == PINNED || buffer->kind == REGISTERED;
    unsigned long long *wide = out;
    switch (which) {
    case MEMORY_TYPE: *(unsigned *)out = on_host ? TYPE_HOST : TYPE_DEVICE; break;
    case BUFFER_ID: *wide = buffer->id; break;
    case RANGE_START: *wide = buffer->address; break;
    case RANGE_SIZE: *wide = buffer->size; break;
    case HOST_POINTER:
        if (!on_host && buffer->kind != MANAGED) return INVALID_VALUE;
        *wide = address;
        break;
    default: return INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

/* ---- allocating and freeing ---- */

/* Waits for up to five seconds until so many threads have come here. */
static int others_arrive(int wanted) {
    static int arrived;
    int all = (__atomic_fetch_add(&arrived, 1, __ATOMIC_SEQ_CST) / wanted + 1) * wanted;
    for (int left = 5000; left && __atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < all; left--) usleep(1000);
    return __atomic_load_n(&arrived, __ATOMIC_SEQ_CST) >= all;
}

static void lose_a_page_now_and_then(void) {
    static int own_calls;
    int every = setting("STANDIN_LOSES", 0);
    if (every > 0) cards()->lost_pages += own_calls++ % every == 0;
    if (every < 0) cards()->lost_pages += ++cards()->calls <= 2 || cards()->calls % every == 0;
}

CUresult cuMemAlloc(CUdeviceptr *out, size_t size) {
    if (size == 13 * MiB && !others_arrive(setting("STANDIN_MEET", 1))) return INVALID_VALUE;
    CALL;
    if (size == 13 * MiB && getenv("STANDIN_PAGES")) cards()->strangers = 3;
    if (size == 13 * MiB) lose_a_page_now_and_then();
    if (!size) return INVALID_VALUE;
    if (size > (size_t)free_on(card_of[current->device])) return OUT_OF_MEMORY;
    *out = pages(size, MAP_PRIVATE);
    return add_buffer(*out, size, DEVICE, round_up(size, size > MiB ? BLOCK : 512), current);
}

CUresult cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags) {
    CALL;
    if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return INVALID_VALUE;
    *out = pages(size, MAP_PRIVATE);
    return add_buffer(*out, size, MANAGED, 0, current);
}

/* The `host` meter counts shared mappings, and the real driver's write-combined memory is not among them. */
CUresult cuMemHostAlloc(void **out, size_t size, unsigned flags) {
    CALL;
    *out = (void *)pages(size, flags & WRITE_COMBINED ? MAP_PRIVATE : MAP_SHARED);
    return add_buffer((CUdeviceptr)*out, size, PINNED, 0, current);
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned flags) {
    CALL;
    if (lacks("register")) return NOT_SUPPORTED;
    if (buffer_around((CUdeviceptr)address)) return ALREADY_REGISTERED;
    return add_buffer((CUdeviceptr)address, size, REGISTERED, 0, current);
}

CUresult cuMemFree(CUdeviceptr address) {
    CALL;
    if (!address) return CUDA_SUCCESS;
    return drop_buffer(address, 1 << DEVICE | 1 << MANAGED | 1 << POOLED | 1 << GRAPH);
}

CUresult cuMemFreeHost(void *address) {
    CALL;
    if (!address) return CUDA_SUCCESS;
    return drop_buffer((CUdeviceptr)address, 1 << PINNED);
}

CUresult cuMemHostUnregister(void *address) {
    CALL;
    return drop_buffer((CUdeviceptr)address, 1 << REGISTERED);
}

/* Every format counts as four bytes a channel. */
CUresult cuArrayCreate(CUarray *out, const CUDA_ARRAY_DESCRIPTOR *shape) {
    CALL;
    size_t size = shape->Width * shape->Height * shape->NumChannels * 4;
    *out = (CUarray)pages(size, MAP_PRIVATE);
    return add_buffer((CUdeviceptr)*out, size, DEVICE, round_up(size, BLOCK), current);
}

CUresult cuArrayDestroy(CUarray array) {
    CALL;
    return drop_buffer((CUdeviceptr)array, 1 << DEVICE);
}

/* ---- writing and copying ---- */

CUresult cuMemsetD8(CUdeviceptr address, unsigned char byte, size_t size) {
    CALL;
    memset((void *)address, byte, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
    CALL;
    memcpy((void *)to, (void *)from, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
    CALL;
    memcpy((void *)to, from, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
    CALL;
    memcpy(to, (void *)from, size);
    return CUDA_SUCCESS;
}

/* ---- managed memory ---- */

static int is_managed(CUdeviceptr address, size_t size) {
    Buffer *buffer = buffer_around(address);
    return buffer && buffer->kind == MANAGED && address + size <= buffer->address + buffer->size;
}

/* cuda.h asks for concurrent access of the stream's device, so even a prefetch to the host needs it. */
CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUdevice to, CUstream stream) {
    CALL;
    if (!is_managed(address, size)) return INVALID_VALUE;
    if (lacks("concurrent-managed") || to < CU_DEVICE_CPU || to >= device_count) return INVALID_DEVICE;
    if (to != CU_DEVICE_CPU) populate(address);
    return CUDA_SUCCESS;
}

CUresult cuMemAdvise(CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice device) {
    CALL;
    if (!is_managed(address, size) || advice < 1 || advice > 6) return INVALID_VALUE;
    int names_a_gpu = advice != CU_MEM_ADVISE_SET_READ_MOSTLY && device != CU_DEVICE_CPU;
    return names_a_gpu && lacks("concurrent-managed") ? INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuStreamAttachMemAsync(CUstream stream, CUdeviceptr address, size_t size, unsigned flags) {
    CALL;
    if (!is_managed(address, size) || (flags == CU_MEM_ATTACH_SINGLE && !stream)) return INVALID_VALUE;
    return CUDA_SUCCESS;
}

/* ---- sharing: a view is a copy, made from the buffer's size and its first byte ---- */

CUresult cuIpcGetMemHandle(CUipcMemHandle *out, CUdeviceptr address) {
    CALL;
    if (lacks("ipc")) return NOT_SUPPORTED;
    sprintf(out->reserved, "%zu %d", buffer_at(address)->size, *(unsigned char *)address);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *out, CUipcMemHandle shared, unsigned flags) {
    CALL;
    size_t size;
    int byte;
    sscanf(shared.reserved, "%zu %d", &size, &byte);
    *out = pages(size, MAP_PRIVATE);
    if (byte) memset((void *)*out, byte, size);
    return add_buffer(*out, size, DEVICE, 0, current);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    CALL;
    return drop_buffer(address, 1 << DEVICE);
}
