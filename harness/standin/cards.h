/* The stand-in's cards: what each process holds on each, in a file that all of them map. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MiB (1LL << 20)
#define TOTAL (32768 * MiB)
#define MAX_CARDS 2
#define SLOTS 4096

/* One process. NVML leaves managed memory out of a process's figure, so that is counted apart. */
typedef struct {
    int pid;
    long long held[MAX_CARDS], managed[MAX_CARDS];
} Slot;

typedef struct {
    int used;
    int strangers; /* Processes that have loaded the driver, and have no slot. */
    int pages;
    int calls, lost_pages; /* For STANDIN_LOSES. */
    Slot slots[SLOTS];
} Cards;

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

static Cards *cards(void) {
    static Cards *mapped;
    if (!mapped) {
        int file = open(getenv("STANDIN_CARDS"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (file < 0 || ftruncate(file, sizeof(Cards))) abort();
        mapped = mmap(NULL, sizeof(Cards), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    return mapped;
}

/* A zombie has let go of its memory, and has no program any more. */
static int alive(Slot *slot) {
    char path[32], target[8];
    int pid = slot->pid;
    if (!pid) return 0;
    sprintf(path, "/proc/%d/exe", pid);
    if (readlink(path, target, sizeof target) >= 0) return 1;
    slot->pid = 0;
    return 0;
}

static int pages_for(int processes) { return (processes * 20 + 63) / 64; }

/* The kernel driver has 20 KiB for each process, in pages of 64 KiB, and keeps room for one more that it has had. */
static long long pages_for_processes(void) {
    if (!getenv("STANDIN_PAGES")) return 0;
    int processes = setting("STANDIN_PAGES", 0) + cards()->strangers;
    for (Slot *slot = cards()->slots; slot < cards()->slots + cards()->used; slot++) processes += alive(slot);
    int needed = pages_for(processes), kept = pages_for(processes + 1), with_gaps = setting("STANDIN_GAPS", 0);
    cards()->pages = cards()->pages > needed ? kept : needed;
    if (cards()->pages < with_gaps) cards()->pages = with_gaps;
    return cards()->pages * 65536LL;
}

static long long free_on(int card) {
    long long left = TOTAL - pages_for_processes() - cards()->lost_pages * 65536LL;
    for (Slot *slot = cards()->slots; slot < cards()->slots + cards()->used; slot++)
        if (slot->pid == getpid() || alive(slot)) left -= slot->held[card] + slot->managed[card];
    return left;
}
