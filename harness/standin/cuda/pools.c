/* Stream-ordered pools. Each device's default pool has the index of that device. */

static Pool pools[64] = {{0}, {1}};
static int pool_count = MAX_CARDS;

static void resize_pool(Pool *pool, long long reserved) {
    hold(pool->device, reserved - pool->reserved);
    pool->reserved = reserved;
}

static void shrink_pool(Pool *pool, unsigned long long keep) {
    if (keep >= (unsigned long long)pool->reserved) return;
    long long kept = (long long)keep / POOL_STEP * POOL_STEP;
    resize_pool(pool, round_up(pool->used > (long long)keep ? pool->used : kept, POOL_STEP));
}

/* Every sync does this. */
static void finish_frees(void) {
    for (Pool *pool = pools; pool < pools + pool_count; pool++) shrink_pool(pool, pool->threshold);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
    if (lacks("pools")) return NOT_SUPPORTED;
    *pool = &pools[device];
    return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *wanted) {
    CALL;
    if (wanted->allocType != CU_MEM_ALLOCATION_TYPE_PINNED || wanted->location.type != LOCATION_DEVICE) return INVALID_VALUE;
    pools[pool_count].device = wanted->location.id;
    *pool = &pools[pool_count++];
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    CALL;
    ((Pool *)pool)->threshold = 0;
    shrink_pool(pool, 0);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, int which, void *value) {
    CALL;
    if (which != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) return INVALID_VALUE;
    ((Pool *)pool)->threshold = *(unsigned long long *)value;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(Pool *pool, int which, long long *value) {
    enum { RESERVED = 5, USED = 7 };
    if (cuda_version() < 11030 || (which != RESERVED && which != USED)) return INVALID_VALUE;
    *value = which == RESERVED ? pool->reserved : pool->used;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
    CALL;
    shrink_pool(pool, keep);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t size, CUmemoryPool from, CUstream stream) {
    CALL;
    if (lacks("pools")) return NOT_SUPPORTED;
    if (is_captured(stream)) {
        *out = pages(size, MAP_PRIVATE);
        return add_node(captured, (Node){ALLOCATE, 0, *out, size});
    }
    Pool *pool = from;
    pool->used += size;
    if (pool->used > pool->reserved) resize_pool(pool, round_up(pool->used, POOL_STEP));
    *out = pages(size, MAP_PRIVATE);
    return add_buffer(*out, size, POOLED, 0, pool);
}

CUresult cuMemAllocAsync(CUdeviceptr *out, size_t size, CUstream stream) {
    CALL;
    return cuMemAllocFromPoolAsync(out, size, &pools[current->device], stream);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    CALL;
    if (is_captured(stream)) return add_node(captured, (Node){RELEASE, 0, address, 0});
    return drop_buffer(address, 1 << DEVICE | 1 << POOLED | 1 << GRAPH);
}
