/* A stand-in for libcuda, backed by ordinary memory, so that tests reach memback's real calls with no GPU.
 * STANDIN_LOG names a file for the calls made, STANDIN_INIT an error for cuInit, STANDIN_GPUS 1 or 2. */
#include "cuda.h"
#include "cards.h"

#define CONTEXT_BYTES (100 * MiB)
#define BUCKETS 65537
enum { DEVICE, MANAGED, PINNED, REGISTERED, POOLED, MAPPING, GRAPH };

typedef struct { int gpu; long long limits[3]; } Context;
typedef struct { long long used, reserved; unsigned long long threshold; int gpu; } Pool;
typedef struct { long long size, references; int gpu; } Handle;
typedef struct { CUdeviceptr address; size_t size; int frees; } Graph;
typedef struct Buffer { CUdeviceptr address; size_t size; unsigned long long id; int kind, gpu; long long held; void *owner; struct Buffer *next; } Buffer;

static Buffer *buffers[BUCKETS];
static Context primary[2] = {{0, {0}}, {1, {0}}};
static int retained[2], pool_count = 2;
static Pool pools[64] = {{0, 0, 0, 0}, {0, 0, 0, 1}};
static long long graph_live, graph_held;
static __thread Context *current;

static void note(const char *call) {
    FILE *log = getenv("STANDIN_LOG") ? fopen(getenv("STANDIN_LOG"), "a") : NULL;
    if (log) fprintf(log, "%s\n", call), fclose(log);
}
#define CALL note(__func__); if (!current) return 201

static Slot *own(void) {
    static Slot *slot;
    if (!slot) (slot = &cards()->slots[__sync_fetch_and_add(&cards()->used, 1) % SLOTS])->pid = getpid();
    return slot;
}

static long long up(long long size, long long unit) { return (size + unit - 1) / unit * unit; }
static void *pages(size_t size, int sharing) { return mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0); }

static Buffer **find(CUdeviceptr address) {
    Buffer **link = &buffers[address / 512 % BUCKETS];
    while (*link && (*link)->address != address) link = &(*link)->next;
    return link;
}

static CUresult add(CUdeviceptr address, size_t size, int kind, long long held, void *owner) {
    static unsigned long long ids;
    if (address == (CUdeviceptr)MAP_FAILED) return 2;
    *(*find(address) = malloc(sizeof(Buffer))) = (Buffer){address, size, ++ids, kind, current->gpu, held, owner, NULL};
    return own()->held[current->gpu] += held, 0;
}

static void resize(Pool *pool, long long reserved) { own()->held[pool->gpu] += reserved - pool->reserved, pool->reserved = reserved; }
static void shrink(Pool *pool, unsigned long long keep) {
    if (keep < (unsigned long long)pool->reserved) resize(pool, up(pool->used > (long long)keep ? pool->used : (long long)keep / (32 * MiB) * (32 * MiB), 32 * MiB));
}
static CUresult release(Handle *handle) { return own()->held[handle->gpu] -= --handle->references ? 0 : handle->size, 0; }

/* `kinds` has a bit for each kind that the call accepts. */
static CUresult drop(CUdeviceptr address, int kinds) {
    Buffer **link = find(address), *buffer = *link;
    if (!buffer || !(kinds & 1 << buffer->kind)) return 1;
    (buffer->kind == MANAGED ? own()->managed : own()->held)[buffer->gpu] -= buffer->held;
    if (buffer->kind == POOLED) ((Pool *)buffer->owner)->used -= buffer->size;
    if (buffer->kind == MAPPING) release(buffer->owner);
    if (buffer->kind == GRAPH) graph_live -= buffer->size;
    if (buffer->kind <= PINNED || buffer->kind == POOLED) munmap((void *)address, buffer->size);
    return *link = buffer->next, free(buffer), 0;
}

static CUresult end(Context *context) {
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        for (Buffer *buffer = buffers[bucket], *next; buffer; buffer = next)
            if (next = buffer->next, buffer->owner == context) drop(buffer->address, -1);
    own()->held[context->gpu] -= CONTEXT_BYTES + context->limits[0] + context->limits[2];
    return context->limits[0] = context->limits[2] = 0;
}

static CUresult populate(CUdeviceptr address) {
    Buffer *buffer = *find(address);
    if (buffer && buffer->kind == MANAGED && !buffer->held) own()->managed[buffer->gpu] += buffer->held = up(buffer->size, 2 * MiB);
    return 0;
}

static CUresult limit(int which, long long bytes) { return own()->held[current->gpu] += bytes - current->limits[which], current->limits[which] = bytes, 0; }
static CUresult handle(void **out) { static long count; return *out = (void *)(++count + 16), 0; }
static CUresult synced(void) { for (int i = 0; i < pool_count; i++) shrink(&pools[i], pools[i].threshold); return 0; }

CUresult cuInit(unsigned flags) { return note(__func__), setting("STANDIN_INIT", 0); }
CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, 0; }
CUresult cuDeviceGetCount(int *count) { return *count = setting("STANDIN_GPUS", 1), 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, ordinal < setting("STANDIN_GPUS", 1) ? 0 : 101; }
CUresult cuDeviceGetName(char *name, int room, CUdevice device) { return snprintf(name, room, "Stand-in GPU"), 0; }
CUresult cuDeviceGetUuid_v2(char *uuid, CUdevice device) { return memset(uuid, 0xab, 15), uuid[15] = device, 0; }
CUresult cuDeviceTotalMem_v2(size_t *total, CUdevice device) { return *total = TOTAL, 0; }
CUresult cuDeviceGetAttribute(int *value, int which, CUdevice device) { return *value = which == 18 ? setting("STANDIN_INTEGRATED", 0) : which == 16 ? 8 : which == 39 ? 1024 : 1, 0; }

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    note(device ? "cuDevicePrimaryCtxRetain 1" : "cuDevicePrimaryCtxRetain 0");
    return own()->held[device] += retained[device]++ ? 0 : CONTEXT_BYTES, *context = &primary[device], 0;
}
CUresult cuDevicePrimaryCtxReset(CUdevice device) { return note(__func__), retained[device] = 0, end(&primary[device]); }
CUresult cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device) { return *(Context *)(*context = malloc(sizeof(Context))) = (Context){device, {0}}, own()->held[device] += CONTEXT_BYTES, 0; }
CUresult cuCtxDestroy(CUcontext context) { return end(context); }
CUresult cuCtxPopCurrent(CUcontext *context) { return 0; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, 0; }
CUresult cuCtxGetCurrent(CUcontext *context) { return *context = current, 0; }
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) { return 0; }
CUresult cuCtxGetDevice(CUdevice *device) { return *device = current->gpu, 0; }
CUresult cuCtxSynchronize(void) { CALL; return synced(); }
CUresult cuCtxSetLimit(int which, size_t value) { CALL; return limit(which, which ? value : (value - 1024) * 8192); }
CUresult cuMemGetInfo(size_t *left, size_t *total) { return current ? (*left = free_on(current->gpu), *total = TOTAL, 0) : 201; }
CUresult cuPointerGetAttribute(void *out, int which, CUdeviceptr address) { return *find(address) ? (*(unsigned long long *)out = (*find(address))->id, 0) : 1; }

CUresult cuMemAlloc(CUdeviceptr *out, size_t size) {
    CALL;
    if (!size || size > (size_t)free_on(current->gpu)) return size ? 2 : 1;
    return add(*out = (CUdeviceptr)pages(size, MAP_PRIVATE), size, DEVICE, up(size, size > MiB ? 2 * MiB : 512), current);
}
CUresult cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags) { CALL; return flags != 1 && flags != 2 ? 1 : add(*out = (CUdeviceptr)pages(size, MAP_PRIVATE), size, MANAGED, 0, current); }
CUresult cuMemHostAlloc(void **out, size_t size, unsigned flags) { CALL; return add((CUdeviceptr)(*out = pages(size, flags & 4 ? MAP_PRIVATE : MAP_SHARED)), size, PINNED, 0, current); }
CUresult cuMemHostRegister(void *address, size_t size, unsigned flags) { CALL; return *find((CUdeviceptr)address) ? 712 : add((CUdeviceptr)address, size, REGISTERED, 0, current); }
CUresult cuMemFree(CUdeviceptr address) { CALL; return drop(address, 1 << DEVICE | 1 << MANAGED | 1 << POOLED | 1 << GRAPH); }
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) { CALL; return drop(address, 1 << DEVICE | 1 << POOLED | 1 << GRAPH); }
CUresult cuMemFreeHost(void *address) { CALL; return drop((CUdeviceptr)address, 1 << PINNED); }
CUresult cuMemHostUnregister(void *address) { CALL; return drop((CUdeviceptr)address, 1 << REGISTERED); }

CUresult cuMemsetD8(CUdeviceptr address, unsigned char byte, size_t size) { CALL; return memset((void *)address, byte, size), 0; }
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) { CALL; return memcpy((void *)to, (void *)from, size), 0; }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { CALL; return memcpy((void *)to, from, size), 0; }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { CALL; return memcpy(to, (void *)from, size), 0; }
static int is_managed(CUdeviceptr address, size_t size) { return *find(address) && (*find(address))->kind == MANAGED && (*find(address))->size >= size; }
CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUdevice to, CUstream stream) { CALL; return !is_managed(address, size) || to < -1 || to > 1 ? 1 : to < 0 ? 0 : populate(address); }
CUresult cuMemAdvise(CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice device) { CALL; return !is_managed(address, size) || advice < 1 || advice > 6; }
CUresult cuStreamAttachMemAsync(CUstream stream, CUdeviceptr address, size_t size, unsigned flags) { CALL; return !is_managed(address, size) || (flags == 4 && !stream); }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) { CALL; return handle(stream); }
CUresult cuStreamDestroy(CUstream stream) { CALL; return 0; }
CUresult cuStreamSynchronize(CUstream stream) { CALL; return synced(); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) { CALL; return !event; }
CUresult cuEventCreate(CUevent *event, unsigned flags) { CALL; return handle(event); }
CUresult cuEventDestroy(CUevent event) { CALL; return 0; }
CUresult cuEventRecord(CUevent event, CUstream stream) { CALL; return !event; }
CUresult cuEventSynchronize(CUevent event) { CALL; return synced(); }

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) { return *pool = &pools[device], 0; }
CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *wanted) { CALL; return pools[pool_count].gpu = wanted->location.id, *pool = &pools[pool_count++], wanted->allocType != 1 || wanted->location.type != 1; }
CUresult cuMemPoolDestroy(CUmemoryPool pool) { CALL; return shrink(pool, ((Pool *)pool)->threshold = 0), 0; }
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, int which, void *value) { CALL; return ((Pool *)pool)->threshold = *(unsigned long long *)value, which != 4; }
CUresult cuMemPoolGetAttribute(Pool *pool, int which, long long *value) { return *value = which == 5 ? pool->reserved : pool->used, which != 5 && which != 7; }
CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) { CALL; return shrink(pool, keep), 0; }
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t size, CUmemoryPool from, CUstream stream) {
    CALL;
    Pool *pool = from;
    if ((pool->used += size) > pool->reserved) resize(pool, up(pool->used, 32 * MiB));
    return add(*out = (CUdeviceptr)pages(size, MAP_PRIVATE), size, POOLED, 0, pool);
}
CUresult cuMemAllocAsync(CUdeviceptr *out, size_t size, CUstream stream) { CALL; return cuMemAllocFromPoolAsync(out, size, &pools[current->gpu], stream); }

CUresult cuMemAddressReserve(CUdeviceptr *out, size_t size, size_t alignment, CUdeviceptr hint, unsigned long long flags) { CALL; return *out = (CUdeviceptr)pages(size, MAP_PRIVATE), 0; }
CUresult cuMemAddressFree(CUdeviceptr address, size_t size) { CALL; return *find(address) ? 1 : munmap((void *)address, size); }
CUresult cuMemCreate(CUmemGenericAllocationHandle *out, size_t size, const CUmemAllocationProp *wanted, unsigned long long flags) {
    CALL;
    if (size % (2 * MiB) || wanted->type != 1 || wanted->location.type != 1) return 1;
    return *(Handle *)(*out = (CUdeviceptr)malloc(sizeof(Handle))) = (Handle){size, 1, current->gpu}, own()->held[current->gpu] += size, 0;
}
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) { CALL; return release((Handle *)handle); }
CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags) { CALL; return ((Handle *)handle)->references++, add(address, size, MAPPING, 0, (void *)handle); }
CUresult cuMemUnmap(CUdeviceptr address, size_t size) { CALL; return drop(address, 1 << MAPPING); }
CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count) { CALL; return access->flags != 3 || access->location.type != 1; }
CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *out, void *address) { CALL; return ((Handle *)(*out = (CUdeviceptr)(*find((CUdeviceptr)address))->owner))->references++, 0; }

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) { CALL; return *graph = calloc(1, sizeof(Graph)), 0; }
CUresult cuGraphDestroy(CUgraph graph) { CALL; return 0; }
CUresult cuGraphExecDestroy(CUgraphExec graph) { CALL; return 0; }
CUresult cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *wanted) {
    return *(Graph *)graph = (Graph){wanted->dptr = (CUdeviceptr)pages(wanted->bytesize, MAP_PRIVATE), wanted->bytesize, 0}, wanted->poolProps.location.type != 1;
}
CUresult cuGraphAddMemFreeNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUdeviceptr address) { return ((Graph *)graph)->frees = 1, address != ((Graph *)graph)->address; }
CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph graph, unsigned long long flags) { return *out = graph, 0; }
static CUresult hold_for_graphs(long long bytes) { return own()->held[current->gpu] += bytes - graph_held, graph_held = bytes, 0; }
CUresult cuDeviceGraphMemTrim(CUdevice device) { CALL; return hold_for_graphs(graph_live); }
CUresult cuGraphLaunch(CUgraphExec launched, CUstream stream) {
    CALL;
    Graph *graph = launched;
    if (*find(graph->address)) return 1;
    if (graph_live + (long long)graph->size > graph_held) hold_for_graphs(graph_live + graph->size);
    return graph->frees ? 0 : (graph_live += graph->size, add(graph->address, graph->size, GRAPH, 0, NULL));
}

CUresult cuModuleLoadData(CUmodule *module, const void *text) { CALL; return *module = strdup(text), 0; }
CUresult cuModuleUnload(CUmodule module) { CALL; return free(module), 0; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    char entry[64];
    return snprintf(entry, sizeof entry, ".entry %s(", name), (*function = strstr(module, entry)) ? 0 : 500;
}
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned i, unsigned j, unsigned k, unsigned shared, CUstream stream, void **arguments, void **extra) {
    CALL;
    CUdeviceptr **values = (CUdeviceptr **)arguments;
    if (!strncmp(function, ".entry local", 12)) return limit(0, 15 * 1024 * 8192);
    return strncmp(function, ".entry touch", 12) ? 0 : (memset((void *)*values[0], *values[2], *values[1]), populate(*values[0]));
}

/* A view is a copy, made from the buffer's size and its first byte. */
CUresult cuIpcGetMemHandle(CUipcMemHandle *out, CUdeviceptr address) { CALL; return sprintf(out->reserved, "%zu %d", (*find(address))->size, *(unsigned char *)address), 0; }
CUresult cuIpcOpenMemHandle(CUdeviceptr *out, CUipcMemHandle shared, unsigned flags) {
    CALL;
    size_t size;
    int byte;
    sscanf(shared.reserved, "%zu %d", &size, &byte);
    return add(*out = (CUdeviceptr)(byte ? memset(pages(size, MAP_PRIVATE), byte, size) : pages(size, MAP_PRIVATE)), size, DEVICE, 0, current);
}
CUresult cuIpcCloseMemHandle(CUdeviceptr address) { CALL; return drop(address, 1 << DEVICE); }
