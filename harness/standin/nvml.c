/* A stand-in for NVML.
 *
 *   STANDIN_NO_NVML=1     It fails to start.
 *   STANDIN_PID_SHIFT=N   It reports ids of another namespace, as in a container.
 *   STANDIN_WIDE_V3=1     The entries of the `_v3` list are 32 bytes long, as on drivers 535.43 to 535.86.
 */
#include "cards.h"

enum { SUCCESS = 0, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9 };

typedef struct {
    unsigned pid;
    unsigned long long used;
    unsigned instance, compute_instance;
} Process;

typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} Memory;

int nvmlInit_v2(void) { return setting("STANDIN_NO_NVML", 0) ? DRIVER_NOT_LOADED : SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }

/* A UUID ends in its card's number. A handle is that number plus one, so that none is null. */
int nvmlDeviceGetHandleByUUID(const char *uuid, long *device) {
    *device = 1 + (uuid[strlen(uuid) - 1] - '0');
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(long device, Memory *memory) {
    memory->total = TOTAL;
    memory->free = free_on(device - 1);
    return SUCCESS;
}

static int list_processes(int card, unsigned *count, char *entries, size_t entry_size) {
    unsigned room = *count;
    *count = 0;
    for (Slot *slot = cards()->slots; slot < cards()->slots + cards()->used; slot++) {
        if (!alive(slot) || !slot->held[card]) continue;
        Process process = {slot->pid + setting("STANDIN_PID_SHIFT", 0), slot->held[card], -1, -1};
        if (*count < room) memcpy(entries + *count * entry_size, &process, sizeof process);
        ++*count;
    }
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v2(long device, unsigned *count, char *entries) {
    return list_processes(device - 1, count, entries, sizeof(Process));
}

int nvmlDeviceGetComputeRunningProcesses_v3(long device, unsigned *count, char *entries) {
    return list_processes(device - 1, count, entries, setting("STANDIN_WIDE_V3", 0) ? 32 : sizeof(Process));
}
