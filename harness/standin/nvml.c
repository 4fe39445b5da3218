/* A stand-in for NVML. STANDIN_PID_SHIFT makes it report ids of another namespace, as in a container. */
#include "cards.h"

typedef struct { unsigned pid; unsigned long long used; unsigned instance, compute_instance; } Process;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;

int nvmlInit_v2(void) { return setting("STANDIN_NO_NVML", 0) ? 9 : 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, long *device) { return *device = 1 + (uuid[strlen(uuid) - 1] - '0'), 0; }
int nvmlDeviceGetMemoryInfo_v2(long device, Memory *memory) { return memory->total = TOTAL, memory->free = free_on(device - 1), 0; }

int nvmlDeviceGetComputeRunningProcesses_v3(long device, unsigned *count, Process *processes) {
    unsigned room = *count;
    *count = 0;
    for (Slot *slot = cards()->slots; slot < cards()->slots + cards()->used; slot++)
        if (alive(slot) && slot->held[device - 1] && ++*count <= room)
            processes[*count - 1] = (Process){slot->pid + setting("STANDIN_PID_SHIFT", 0), slot->held[device - 1], -1, -1};
    return *count > room ? 7 : 0;
}
