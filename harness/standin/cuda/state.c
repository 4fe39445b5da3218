/* What the parts share: the log, the current context, and the table of live buffers. */
#include <pthread.h>
#include <sched.h>

enum {
    INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, INVALID_CONTEXT = 201, JIT_COMPILER_NOT_FOUND = 221,
    NOT_FOUND = 500, ALREADY_REGISTERED = 712, NOT_PERMITTED = 800, NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901,
};
enum { DEVICE, MANAGED, PINNED, REGISTERED, POOLED, MAPPING, GRAPH };
enum { LOCATION_DEVICE = 1 };

#define BLOCK (2 * MiB)
#define POOL_STEP (32 * MiB)

typedef struct {
    CUdevice device;
    long long limits[3]; /* The bytes that each CUlimit takes. */
    long long heap_used;
} Context;

typedef struct {
    CUdevice device;
    long long used, reserved;
    unsigned long long threshold;
} Pool;

typedef struct {
    CUdevice device;
    long long size, references;
} Handle;

typedef struct {
    CUdeviceptr address;
    size_t size;
    unsigned long long id;
    int kind;
    CUdevice device;
    long long held; /* What it takes of the card by itself, apart from any pool or handle. */
    void *owner;    /* Its context, pool or handle. */
} Buffer;

static __thread Context *current;

/* The card behind each ordinal. CUDA_VISIBLE_DEVICES can hide and reorder them. */
static int card_of[MAX_CARDS] = {0, 1};

/* Live buffers from the highest address down, which is the order in which mmap hands addresses out. */
static Buffer *buffers;
static size_t buffer_count;

/* The bytes in live allocations of graphs. */
static long long graph_live;

static void note(const char *call) {
    static int log = -1;
    const char *path = getenv("STANDIN_LOG");
    if (!path || !*path) return;
    if (log < 0) log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    dprintf(log, "%s\n", call);
}

/* One thread at a time is in the tables. A call can make another. */
static char is_locked;
static __thread int calls_open, is_in_a_callback;

static int enter(void) {
    if (!calls_open++)
        while (__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE)) sched_yield();
    return 0;
}

static void leave(int *unused) {
    if (!--calls_open) __atomic_clear(&is_locked, __ATOMIC_RELEASE);
}

/* A forked child does not have the thread that may hold the lock. */
static void unlock(void) { is_locked = 0; }
__attribute__((constructor)) static void unlock_after_each_fork(void) { pthread_atfork(0, 0, unlock); }

/* Opens each call that needs a context. */
#define CALL \
    __attribute__((cleanup(leave))) int entered = enter(); \
    note(__func__); \
    if (is_in_a_callback) return NOT_PERMITTED; \
    if (!current) return INVALID_CONTEXT

static int lacks(const char *feature) { return getenv("STANDIN_LACKS") && strstr(getenv("STANDIN_LACKS"), feature); }
static int cuda_version(void) { return setting("STANDIN_CUDA", CUDA_VERSION); }
static long long round_up(long long size, long long unit) { return (size + unit - 1) / unit * unit; }

static Slot *own_slot(void) {
    static Slot *slot;
    if (!slot) {
        slot = &cards()->slots[__sync_fetch_and_add(&cards()->used, 1) % SLOTS];
        /* The real driver maps its device of this name as it makes a context. */
        int device = memfd_create("nvidia-uvm", MFD_CLOEXEC);
        mmap(NULL, 1, PROT_NONE, MAP_SHARED, device, 0);
        close(device);
        slot->pid = getpid();
    }
    return slot;
}

/* Takes bytes of a card, or with a negative number gives them back. */
static void hold(CUdevice device, long long bytes) { own_slot()->held[card_of[device]] += bytes; }
static void hold_managed(CUdevice device, long long bytes) { own_slot()->managed[card_of[device]] += bytes; }

static CUdeviceptr pages(size_t size, int sharing) {
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    /* Writing to a buffer is several times quicker with large pages. */
    if (start != MAP_FAILED) madvise(start, size, MADV_HUGEPAGE);
    return (CUdeviceptr)start;
}

/* The index of the first buffer that starts at or below an address. */
static size_t index_at(CUdeviceptr address) {
    size_t low = 0, high = buffer_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (buffers[middle].address > address) low = middle + 1;
        else high = middle;
    }
    return low;
}

static Buffer *buffer_around(CUdeviceptr address) {
    size_t index = index_at(address);
    return index < buffer_count && address - buffers[index].address < buffers[index].size ? &buffers[index] : NULL;
}

static Buffer *buffer_at(CUdeviceptr address) {
    Buffer *buffer = buffer_around(address);
    return buffer && buffer->address == address ? buffer : NULL;
}

static CUresult add_buffer(CUdeviceptr address, size_t size, int kind, long long held, void *owner) {
    static unsigned long long last_id;
    static size_t room;
    if (address == (CUdeviceptr)MAP_FAILED) return OUT_OF_MEMORY;
    if (buffer_count == room) {
        room = 2 * room + 64;
        buffers = realloc(buffers, room * sizeof(Buffer));
    }
    size_t index = index_at(address);
    memmove(&buffers[index + 1], &buffers[index], (buffer_count - index) * sizeof(Buffer));
    buffers[index] = (Buffer){address, size, ++last_id, kind, current->device, held, owner};
    buffer_count++;
    hold(current->device, held);
    return CUDA_SUCCESS;
}

static void release_handle(Handle *handle) {
    if (--handle->references == 0) hold(handle->device, -handle->size);
}

/* `kinds` has a bit for each kind that the call accepts. */
static CUresult drop_buffer(CUdeviceptr address, int kinds) {
    Buffer *buffer = buffer_at(address);
    if (!buffer || !(kinds & 1 << buffer->kind)) return INVALID_VALUE;
    if (buffer->kind == MANAGED) hold_managed(buffer->device, -buffer->held);
    else hold(buffer->device, -buffer->held);
    if (buffer->kind == POOLED) ((Pool *)buffer->owner)->used -= buffer->size;
    if (buffer->kind == MAPPING) release_handle(buffer->owner);
    if (buffer->kind == GRAPH) graph_live -= buffer->size;
    int owns_its_pages = buffer->kind != REGISTERED && buffer->kind != MAPPING && buffer->kind != GRAPH;
    if (owns_its_pages) munmap((void *)address, buffer->size);
    buffer_count--;
    memmove(buffer, buffer + 1, (buffers + buffer_count - buffer) * sizeof(Buffer));
    return CUDA_SUCCESS;
}

/* Puts a managed buffer on the current GPU. A kernel and a prefetch do this, and a memset does not. */
static void populate(CUdeviceptr address) {
    Buffer *buffer = buffer_around(address);
    if (!buffer || buffer->kind != MANAGED || buffer->held) return;
    buffer->device = current->device;
    buffer->held = round_up(buffer->size, BLOCK);
    hold_managed(buffer->device, buffer->held);
}

static void finish_frees(void);
