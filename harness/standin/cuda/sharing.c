/* What comes from elsewhere, and the newer objects. Each is only a handle, and takes nothing of the card. */

static CUresult empty_handle(CUmemGenericAllocationHandle *out) {
    CALL;
    Handle *handle = malloc(sizeof(Handle));
    *handle = (Handle){current->device, 0, 1};
    *out = (CUmemGenericAllocationHandle)handle;
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *out, void *shared, int type) { return empty_handle(out); }
CUresult cuMulticastCreate(CUmemGenericAllocationHandle *out, const void *wanted) { return empty_handle(out); }
CUresult cuImportExternalMemory(void **out, const CUDA_EXTERNAL_MEMORY_HANDLE_DESC *wanted) { return empty_handle((void *)out); }
CUresult cuGreenCtxCreate(void **out, void *resources, CUdevice device, unsigned flags) { return empty_handle((void *)out); }
CUresult cuDestroyExternalMemory(void *memory) { return CUDA_SUCCESS; }
CUresult cuGreenCtxDestroy(void *context) { return CUDA_SUCCESS; }

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *size, CUdeviceptr address) {
    enum { RANGE_START = 11, RANGE_SIZE = 12 };
    return cuPointerGetAttribute(start, RANGE_START, address) ?: cuPointerGetAttribute(size, RANGE_SIZE, address);
}
