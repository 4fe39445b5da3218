#include <cuda.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KiB 1024LL
#define MiB (1024 * KiB)
#define GiB (1024 * MiB)
#define ANY (1LL << 62)
#define PIECE (4 * MiB)
#define HELPER static __attribute__((unused))

enum { DEVICE, MANAGED, PINNED, REGISTERED, POOLED, VMM, STREAM, EVENT, POOL, CONTEXT, MODULE, GRAPH, HEAP_BLOCK, CUBLAS, CUFFT, RANGE, HANDLE, MAPPING, VIEW };
enum { FORWARD, REVERSE, SHUFFLED };
enum { HOME, FROM_DEVICE, FROM_HOST };

/* A buffer, or an object with its handle as the address. Its first `known` bytes are all `byte`. */
typedef struct Buffer {
    CUdeviceptr address, allocation;
    long long size, known;
    int kind, byte;
    CUstream stream;
    CUgraph graph;
    CUcontext context;
    CUresult (*destroy)(struct Buffer *); /* For the kinds that this part does not know. */
    long made_by;                         /* The number of the capture that made it, or 0. */
} Buffer;
typedef struct Group { Buffer *at; long count, room; int listed; struct Group *next; } Group;
typedef struct { long long device, host, heap, rss, system; } Reading;
/* A reading, and the most that `device` has read since. */
typedef struct Mark { Reading then; long long most; int listed; struct Mark *next; } Mark;

static CUdevice device;
static CUcontext context, primary[GPUS];
static Reading base, now, zero;
static Mark baseline, *marks;
static Group *groups;
static __thread Group taken;
static __thread Buffer *b;
/* Threads that run at once have names of their own, and print nothing. */
static __thread int is_at_once;
static long capture_number;
static long long (*heap_room)(void), (*heap_meter)(void);
static void (*after_a_launch)(Buffer *, CUstream);
static int quiet, wants_ordinary, missed, attempting, failure, made_graph, generation;
static long long child_host, total, managed;
static void (*touch_managed)(Buffer *);

static void check(int code, const char *call) {
    if (code && attempting) failure = failure ? failure : code;
    else if (code) printf("%s returned error %d\n", call, code), exit(1);
}
#define CHECK(call) check((int)(call), #call)
#define ATTEMPT(...) (__extension__({ attempting = 1, failure = 0; __VA_ARGS__ attempting = 0; failure; }))

HELPER void failed(int code, int expected) {
    if (!quiet || !code) printf("# the next step returned %d\n", code);
    if (!code) exit(1);
    missed |= expected && code != expected;
}
#define FAILS(call, expected) failed((int)(call), expected)

/* ---- readings: a loop prints those of its last pass ---- */

HELPER int hush(int before, int wanted) {
    if (!is_at_once) quiet += wanted - before;
    return wanted;
}
#define REPEAT(times) for (long long pass = 0, hushed = 0; hushed = hush((int)hushed, pass < (times) - 1), pass < (times); pass++)

/* Pinned memory is mapped as shared pages of /dev/zero. */
static long long pinned_bytes(void) {
    char line[4400], access[8], path[16];
    unsigned long long start, end, sum = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps))
        if (sscanf(line, "%llx-%llx %7s %*s %*s %*s %15s", &start, &end, access, path) == 4 && !strcmp(access, "rw-s") && !strcmp(path, "/dev/zero"))
            sum += end - start;
    if (maps) fclose(maps);
    return (long long)sum;
}

/* The sum of the numbers that `format` finds in the lines of a file. */
static long long sum_in(const char *path, const char *format) {
    char line[256];
    long long number, sum = 0;
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file))
        if (sscanf(line, format, &number) == 1) sum += number;
    if (file) fclose(file);
    return sum;
}

/* Freed pages wait on a list for each CPU, and MemAvailable leaves those out. */
static void read_ordinary_memory(void) {
    long long page = sysconf(_SC_PAGESIZE);
    now.rss = sum_in("/proc/self/statm", "%*s %lld") * page - base.rss;
    now.system = -sum_in("/proc/meminfo", "MemAvailable: %lld") * KiB - sum_in("/proc/zoneinfo", " count: %lld") * page - base.system;
}

static void read_meters(void) {
    size_t free_bytes, total_bytes;
    if (heap_meter) now.heap = -heap_meter() - base.heap;
    if (wants_ordinary) read_ordinary_memory();
    now.device = -base.device, now.host = pinned_bytes() + child_host - base.host;
    for (int gpu = 0; gpu < GPUS; gpu++) {
        CHECK(cuCtxSetCurrent(primary[gpu])), CHECK(cuMemGetInfo(&free_bytes, &total_bytes));
        now.device -= (long long)free_bytes, total = (long long)total_bytes;
    }
    CHECK(cuCtxSetCurrent(context));
    for (Mark *mark = marks; mark; mark = mark->next)
        if (now.device > mark->most) mark->most = now.device;
}

static void take_baseline(void) { base = zero, read_meters(), base = now; }

static void set_mark(Mark *mark) {
    if (!mark->listed) mark->listed = 1, mark->next = marks, marks = mark;
    mark->then = now, mark->most = now.device;
}

/* The heap is first read after `setup`, which may have set its size. */
static void rebase(void) {
    heap_meter = heap_room;
    take_baseline();
    now = zero;
    set_mark(&baseline);
}

HELPER void reading(int line, const char *step) {
    read_meters();
    if (!quiet) printf("%d\t%lld\t%lld\t%s\n", line, now.device, now.host, step), fflush(stdout);
}

static int between(long long value, long long low, long long high) {
    /* Managed memory reaches the device in batches of 128 MiB. */
    long long slack = managed ? 128 * MiB - 1 : 0;
    return value >= low - slack && value <= high + slack;
}
#define SETTLE(milliseconds, holds) for (long left = (milliseconds); read_meters(), left > 0 && !(holds); left--) usleep(1000)

static void expect(const char *meter, long long value, long long low, long long high) {
    if (!between(value, low, high)) printf("# MISSED: %s is %lld, not %s %lld\n", meter, value, value < low ? "at least" : "at most", value < low ? low : high), missed = 1;
}

HELPER long long share(long long millionths_of_a_percent) { return (long long)((long double)total * millionths_of_a_percent / 1e8L) / (2 * MiB) * (2 * MiB); }

/* ---- names ---- */

HELPER Buffer *add(Group *group, long long size, int kind) {
    if (!group->listed && !is_at_once) group->listed = 1, group->next = groups, groups = group;
    if (group->count == group->room) group->at = (Buffer *)realloc(group->at, (size_t)(group->room = 2 * group->room + 1) * sizeof(Buffer));
    Buffer *added = (Buffer *)memset(&group->at[group->count++], 0, sizeof(Buffer));
    added->size = size, added->kind = kind, added->context = context, added->byte = -1, added->made_by = capture_number;
    return added;
}

HELPER Buffer *scratch(long long size) { static Buffer one; one.address = 0, one.size = size; return &one; }

HELPER void take(Group *group, long every, int order) {
    long kept = 0;
    uint64_t state = 1;
    taken.listed = 1, taken.count = 0;
    for (long i = 0; i < group->count; i++) *(i % every ? &group->at[kept++] : add(&taken, 0, 0)) = group->at[i];
    group->count = kept;
    for (long i = taken.count - 1; i > 0 && order != FORWARD; i--) {
        state = state * 6364136223846793005ULL + 1442695040888963407ULL;
        long other = order == SHUFFLED ? (long)(state >> 33) % (i + 1) : taken.count - 1 - i;
        Buffer moved = taken.at[i];
        if (other < i) taken.at[i] = taken.at[other], taken.at[other] = moved;
    }
}
#define EACH(group) for (b = (group).at; b < (group).at + (group).count; b++)
#define TAKE(group, every, order) take(&(group), every, order); EACH(taken)

/* The names of a context that has gone end with it. */
static int outlives_its_context(int kind) { return kind == POOLED || kind == VMM || kind == POOL || kind == CONTEXT || kind >= RANGE; }

static void end_names(CUcontext gone) {
    for (Group *group = groups; group; group = group->next) {
        if (!group->count || group->at[0].context != gone || outlives_its_context(group->at[0].kind)) continue;
        /* The end of a context unregisters memory, and leaves its pages to this program. */
        for (Buffer *it = group->at; it < group->at + group->count; it++)
            if (it->kind == REGISTERED) munmap((void *)it->address, (size_t)it->size);
        group->count = 0;
    }
}

static void end_round(Reading *first) {
    read_meters();
    printf("0\t%lld\t%lld\tend\n", now.device, now.host);
    if (first) *first = now;
    for (Group *group = groups; group; group = group->next)
        if (group->listed == 1) group->count = 0;
}

/* What `setup` made lasts through all rounds. */
static void keep_names(void) {
    for (Group *group = groups; group; group = group->next) group->listed += group->count > 0;
}

/* ---- contexts and threads ---- */

static void use_context(CUcontext wanted) {
    CHECK(cuCtxSetCurrent(context = wanted));
    if (context) CHECK(cuCtxGetDevice(&device));
}

static void use_gpu(int gpu) { use_context(primary[gpu]); }

static void start(void) {
    CHECK(cuInit(0));
    for (int gpu = 0; gpu < GPUS; gpu++) CHECK(cuDeviceGet(&device, gpu)), CHECK(cuDevicePrimaryCtxRetain(&primary[gpu], device));
    take_baseline();
}

HELPER void after_reset(void) {
    end_names(context), generation++;
    for (int gpu = 0; gpu < GPUS; gpu++)
        if (primary[gpu] == context) CHECK(cuDevicePrimaryCtxRetain(&primary[gpu], device)), use_gpu(gpu);
}

static void *thread_main(void *steps) { use_context(context), (*(void (**)(void))steps)(); return NULL; }
HELPER void on_a_thread(void (*steps)(void)) { pthread_t thread; CHECK(pthread_create(&thread, NULL, thread_main, &steps)), pthread_join(thread, NULL); }

/* ---- objects ---- */

static CUmemLocation here(int on_device) {
    CUmemLocation location;
    memset(&location, 0, sizeof location);
    location.type = (CUmemLocationType)(on_device ? 1 : 2), location.id = on_device ? device : 0;
    return location;
}

HELPER CUmemoryPool default_pool(void) { CUmemoryPool pool; CHECK(cuDeviceGetDefaultMemPool(&pool, device)); return pool; }
HELPER CUresult set_threshold(CUmemoryPool pool, uint64_t bytes) { return cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &bytes); }
HELPER CUresult wait_for(Buffer *it) { return it->kind == EVENT ? cuEventSynchronize((CUevent)it->address) : cuStreamSynchronize((CUstream)it->address); }

HELPER CUresult trim(int pools, int graphs) {
    for (Group *group = groups; group && pools; group = group->next)
        for (long i = 0; i < group->count; i++)
            if (group->at[i].kind == POOL) CHECK(cuMemPoolTrimTo((CUmemoryPool)group->at[i].address, 0));
    if (pools) CHECK(cuMemPoolTrimTo(default_pool(), 0));
    return graphs && made_graph ? cuDeviceGraphMemTrim(device) : CUDA_SUCCESS;
}

HELPER CUresult create_pool(Buffer *it) {
    CUmemPoolProps properties;
    memset(&properties, 0, sizeof properties);
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, properties.location = here(1);
    return cuMemPoolCreate((CUmemoryPool *)&it->address, &properties);
}

HELPER CUresult create_context(Buffer *it) {
#if CUDA_VERSION >= 13000
    CHECK(cuCtxCreate((CUcontext *)&it->address, NULL, 0, device));
#else
    CHECK(cuCtxCreate((CUcontext *)&it->address, 0, device));
#endif
    return cuCtxPopCurrent(NULL);
}

HELPER CUresult create_graph(Buffer *it, int frees) {
    CUDA_MEM_ALLOC_NODE_PARAMS node;
    CUgraphNode allocation, release;
    memset(&node, 0, sizeof node);
    node.bytesize = (size_t)it->size, node.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, node.poolProps.location = here(1);
    CHECK(cuGraphCreate(&it->graph, 0)), CHECK(cuGraphAddMemAllocNode(&allocation, it->graph, NULL, 0, &node));
    if (frees) CHECK(cuGraphAddMemFreeNode(&release, it->graph, &allocation, 1, node.dptr));
    it->allocation = node.dptr, made_graph = 1;
    return cuGraphInstantiateWithFlags((CUgraphExec *)&it->address, it->graph, 0);
}

static size_t blocks(long long size) { return (size_t)((size + 2 * MiB - 1) / (2 * MiB) * (2 * MiB)); }

HELPER CUresult create_handle(Buffer *it) {
    CUmemAllocationProp properties;
    memset(&properties, 0, sizeof properties);
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED, properties.location = here(1);
    return cuMemCreate(&it->address, blocks(it->size), &properties, 0);
}

HELPER CUresult map(Buffer *it, CUmemGenericAllocationHandle handle, CUdeviceptr range) {
    CUmemAccessDesc access = {here(1), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECK(cuMemMap(it->address = range, blocks(it->size), 0, handle, 0));
    return cuMemSetAccess(range, blocks(it->size), &access, 1);
}

HELPER CUresult launch_graph(Buffer *it, CUstream stream) {
    if (after_a_launch) after_a_launch(it, stream);
    return cuGraphLaunch((CUgraphExec)it->address, stream);
}

HELPER CUresult destroy(Buffer *it) {
    if (it->destroy) return it->destroy(it);
    switch (it->kind) {
    case STREAM:
        for (Group *group = groups; group; group = group->next)
            for (long i = 0; i < group->count; i++)
                if (group->at[i].stream == (CUstream)it->address) group->at[i].stream = 0;
        return cuStreamDestroy((CUstream)it->address);
    case EVENT: return cuEventDestroy((CUevent)it->address);
    case POOL: return cuMemPoolDestroy((CUmemoryPool)it->address);
    case CONTEXT: {
        CUresult destroyed = cuCtxDestroy((CUcontext)it->address);
        end_names((CUcontext)it->address);
        generation++;
        return destroyed;
    }
    case MODULE: return cuModuleUnload((CUmodule)it->address);
    case GRAPH: return CHECK(cuGraphExecDestroy((CUgraphExec)it->address)), cuGraphDestroy(it->graph);
    case RANGE: return cuMemAddressFree(it->address, (size_t)it->size);
    case HANDLE: return cuMemRelease(it->address);
    case MAPPING: return cuMemUnmap(it->address, (size_t)it->size);
    default: return cuIpcCloseMemHandle(it->address);
    }
}

/* ---- buffers ---- */

/* More managed memory than the card has free can hang it for everyone. */
HELPER size_t within_half(long long size) {
    size_t free_bytes, total_bytes;
    long long live = size;
    for (Group *group = groups; group; group = group->next)
        if (group->count && group->at[0].kind == MANAGED) live += group->at[0].size * (group->count - (b >= group->at && b < group->at + group->count));
    CHECK(cuMemGetInfo(&free_bytes, &total_bytes));
    if (live > ((long long)free_bytes + (now.device > 0 ? now.device : 0)) / 2) puts("# refused: managed memory would take over half of the card"), exit(3);
    return managed = 1, (size_t)size;
}

HELPER void *pages(Buffer *it) {
    return (void *)(it->address = (CUdeviceptr)mmap(NULL, (size_t)it->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

HELPER CUresult alloc_vmm(Buffer *it) {
    CUdeviceptr range;
    CUresult created = create_handle(it);
    CUmemGenericAllocationHandle handle = it->address;
    if (created) return created;
    CHECK(cuMemAddressReserve(&range, blocks(it->size), 0, 0, 0)), CHECK(map(it, handle, range));
    return cuMemRelease(handle);
}

HELPER int release(Buffer *it, int kind, long long offset, CUstream stream) {
    CUdeviceptr address = it->address + (CUdeviceptr)offset;
    if (kind == VMM) return CHECK(cuMemUnmap(address, blocks(it->size))), cuMemAddressFree(address, blocks(it->size));
#ifdef CUDART_VERSION
    if (kind == PINNED) return cudaFreeHost((void *)address);
    if (kind == POOLED) return cudaFreeAsync((void *)address, stream);
    int code = kind == REGISTERED ? cudaHostUnregister((void *)address) : cudaFree((void *)address);
#else
    if (kind == PINNED) return cuMemFreeHost((void *)address);
    if (kind == POOLED) return cuMemFreeAsync(address, stream);
    int code = kind == REGISTERED ? cuMemHostUnregister((void *)address) : cuMemFree(address);
#endif
    if (kind == REGISTERED && !code) munmap((void *)address, (size_t)it->size);
    return code;
}

HELPER void repin(Buffer *it) {
    CHECK(cuCtxSynchronize());
    CHECK(cuMemHostUnregister((void *)it->address));
    CHECK(cuMemHostRegister((void *)it->address, (size_t)it->size, 0));
}

static int on_host(Buffer *it) { return it->kind == PINNED || it->kind == REGISTERED; }
static int next_byte(Buffer *it) { static int count; it->known = it->size; return it->byte = __sync_add_and_fetch(&count, 1) % 255 + 1; }

/* Moves the first `size` bytes from or to pageable memory, and says whether they were all `byte`. */
static int transfer(Buffer *it, long long size, int byte, int up) {
    unsigned char *pageable = (unsigned char *)malloc(PIECE);
    int intact = 1;
    CHECK(cuCtxSynchronize());
    for (long long offset = 0; offset < size; offset += PIECE) {
        size_t length = (size_t)(size - offset < PIECE ? size - offset : PIECE);
        CUdeviceptr at = it->address + (CUdeviceptr)offset;
        memset(pageable, up ? byte : ~byte, length);
        if (on_host(it)) memcpy(up ? (void *)at : pageable, up ? pageable : (void *)at, length);
        else CHECK(up ? cuMemcpyHtoD(at, pageable, length) : cuMemcpyDtoH(pageable, at, length));
        intact &= pageable[0] == byte && !memcmp(pageable, pageable + 1, length - 1);
    }
    free(pageable);
    return CHECK(cuCtxSynchronize()), intact;
}

HELPER void touch(Buffer *it, int from) {
    int byte = next_byte(it);
    CHECK(cuCtxSynchronize());
    if (it->kind == MANAGED && from == FROM_HOST) memset((void *)it->address, byte, (size_t)it->size);
    else if (it->kind == MANAGED) touch_managed(it);
    else if (from == FROM_HOST || (from == HOME && on_host(it))) transfer(it, it->size, byte, 1);
    else CHECK(cuMemsetD8(it->address, (unsigned char)byte, (size_t)it->size)), CHECK(cuCtxSynchronize());
}

HELPER void verify(Buffer *it) {
    if (!transfer(it, it->known, it->byte, 0)) puts("# MISSED: the pattern is damaged"), missed = 1;
}

/* A group that is NULL is pageable memory. */
HELPER void copy(Group *from, Group *to) {
    for (long i = 0; (from && i < from->count) || (to && i < to->count); i++) {
        Buffer *source = from ? &from->at[i % from->count] : NULL, *target = to ? &to->at[i % to->count] : NULL;
        if (!target) transfer(source, source->size, 0, 0);
        else if (!source) transfer(target, target->size, next_byte(target), 1);
        else {
            long long size = source->size < target->size ? source->size : target->size;
            CHECK(cuCtxSynchronize()), CHECK(cuMemcpy(target->address, source->address, (size_t)size)), CHECK(cuCtxSynchronize());
            target->byte = source->byte, target->known = source->known < size ? source->known : size;
        }
    }
}

HELPER CUresult prefetch(Buffer *it, int to_device) {
#if CUDA_VERSION >= 13000
    CUresult code = cuMemPrefetchAsync(it->address, (size_t)it->size, here(to_device), 0, 0);
#else
    CUresult code = cuMemPrefetchAsync(it->address, (size_t)it->size, to_device ? device : CU_DEVICE_CPU, 0);
#endif
    return code ? code : cuCtxSynchronize();
}

HELPER CUresult advise(Buffer *it, CUmem_advise advice, int on_device) {
#if CUDA_VERSION >= 13000
    return cuMemAdvise(it->address, (size_t)it->size, advice, here(on_device));
#else
    return cuMemAdvise(it->address, (size_t)it->size, advice, on_device ? device : CU_DEVICE_CPU);
#endif
}
