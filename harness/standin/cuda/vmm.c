/* Virtual memory: ranges, handles, and mappings of one to the other. */

CUresult cuMemAddressReserve(CUdeviceptr *out, size_t size, size_t alignment, CUdeviceptr hint, unsigned long long flags) {
    CALL;
    *out = pages(size, MAP_PRIVATE);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
    CALL;
    return buffer_at(address) ? INVALID_VALUE : munmap((void *)address, size);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *out, size_t size, const CUmemAllocationProp *wanted, unsigned long long flags) {
    CALL;
    if (lacks("vmm")) return NOT_SUPPORTED;
    if (size % BLOCK) return INVALID_VALUE;
    enum { LOCATION_HOST_NUMA = 3 };
    if (wanted->location.type == LOCATION_HOST_NUMA) return empty_handle(out);
    if (wanted->type != CU_MEM_ALLOCATION_TYPE_PINNED || wanted->location.type != LOCATION_DEVICE) return INVALID_VALUE;
    Handle *handle = malloc(sizeof(Handle));
    *handle = (Handle){current->device, size, 1};
    hold(current->device, size);
    *out = (CUmemGenericAllocationHandle)handle;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    CALL;
    release_handle((Handle *)handle);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *out, void *address) {
    CALL;
    Handle *handle = buffer_at((CUdeviceptr)address)->owner;
    handle->references++;
    *out = (CUmemGenericAllocationHandle)handle;
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags) {
    CALL;
    ((Handle *)handle)->references++;
    return add_buffer(address, size, MAPPING, 0, (void *)handle);
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
    CALL;
    return drop_buffer(address, 1 << MAPPING);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count) {
    CALL;
    if (access->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE || access->location.type != LOCATION_DEVICE) return INVALID_VALUE;
    return CUDA_SUCCESS;
}
