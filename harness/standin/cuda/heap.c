/* The heap of the kernels' malloc. It is only a count, and a block's address is its size. */

#define DEFAULT_HEAP (8 * MiB)

static long long heap_room(void) {
    long long limit = current->limits[CU_LIMIT_MALLOC_HEAP_SIZE];
    return (limit ? limit : DEFAULT_HEAP) - current->heap_used;
}

static unsigned long long take_from_heap(long long size) {
    if (size > heap_room()) return 0;
    current->heap_used += size;
    return size;
}
