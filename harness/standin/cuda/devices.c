/* Starting the driver, finding its functions, and what it says of its devices. */
#include <dlfcn.h>

static int device_count;

/* An entry is a card's number or its UUID, and both end in that number. */
static void read_visible_devices(void) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list) {
        device_count = setting("STANDIN_GPUS", 1);
        return;
    }
    for (const char *at = list; *at && device_count < MAX_CARDS; at++)
        if (at[1] == ',' || !at[1]) card_of[device_count++] = *at - '0';
}

/* As in the real driver, only the first call reads the environment. */
CUresult cuInit(unsigned flags) {
    note(__func__);
    if (!device_count) read_visible_devices();
    if (getenv("STANDIN_PAGES")) {
        own_slot();
        pages_for_processes();
    }
    return setting("STANDIN_INIT", CUDA_SUCCESS);
}

CUresult cuDriverGetVersion(int *version) {
    *version = cuda_version();
    return CUDA_SUCCESS;
}

static CUresult not_supported(void) { return NOT_SUPPORTED; }

/* NVIDIA's Python bindings find every other function through this one, by its name without a version.
 * They refuse a driver that lacks any, even one that they never call. */
CUresult cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *status) {
    char versioned[128];
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    snprintf(versioned, sizeof versioned, "%s_v2", name);
    *function = dlsym(self, versioned);
    if (!*function) *function = dlsym(self, name);
    if (!*function) *function = not_supported;
    if (status) *status = 0;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    *name = error == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_UNKNOWN";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = error == OUT_OF_MEMORY ? "out of memory" : "an error of the stand-in";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return ordinal < device_count ? CUDA_SUCCESS : INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    snprintf(name, room, "Stand-in GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(char *uuid, CUdevice device) {
    memset(uuid, 0xab, 15);
    uuid[15] = card_of[device];
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *total, CUdevice device) {
    *total = TOTAL;
    return CUDA_SUCCESS;
}

static int device_attribute(int which) {
    enum {
        MULTIPROCESSORS = 16, INTEGRATED = 18, THREADS_EACH = 39, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76,
        CONCURRENT_MANAGED = 89, REGISTER = 99, VMM = 102, POOLS = 115, IPC = 125,
    };
    switch (which) {
    case MULTIPROCESSORS: return 8;
    case INTEGRATED: return setting("STANDIN_INTEGRATED", 0);
    case THREADS_EACH: return 1024;
    case CAPABILITY_MAJOR: return 9;
    case CAPABILITY_MINOR: return 0;
    case CONCURRENT_MANAGED: return !lacks("concurrent-managed");
    case REGISTER: return !lacks("register");
    case VMM: return !lacks("vmm");
    case POOLS: return !lacks("pools");
    case IPC: return !lacks("ipc");
    default: return 1;
    }
}

CUresult cuDeviceGetAttribute(int *value, int which, CUdevice device) {
    *value = device_attribute(which);
    return CUDA_SUCCESS;
}
