/* Modules and kernels. A module is its PTX, and a function is the place in it where that kernel starts. */

#define LOCAL_ARRAY (16 * 1024)

static int is_kernel(CUfunction function, const char *entry) { return !strncmp(function, entry, strlen(entry)); }

CUresult cuModuleLoadData(CUmodule *module, const void *text) {
    CALL;
    if (lacks("ptx")) return JIT_COMPILER_NOT_FOUND;
    *module = strdup(text);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    CALL;
    free(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    char entry[64];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    *function = strstr(module, entry);
    return *function ? CUDA_SUCCESS : NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **arguments, void **extra) {
    CALL;
    if (is_kernel(function, ".entry local")) set_limit(CU_LIMIT_STACK_SIZE, (LOCAL_ARRAY - DEFAULT_STACK) * RESIDENT_THREADS);
    unsigned long long **values = (unsigned long long **)arguments;
    if (is_kernel(function, ".entry take")) *(unsigned long long *)*values[0] = take_from_heap(*values[1]);
    if (is_kernel(function, ".entry give")) current->heap_used -= *values[2];
    if (is_kernel(function, ".entry room")) *(unsigned long long *)*values[0] = heap_room();
    if (is_kernel(function, ".entry touch")) {
        unsigned long long address = *values[0], size = *values[1], byte = *values[2];
        if (is_captured(stream)) return add_node(captured, (Node){WRITE, byte, address, size});
        memset((void *)address, byte, size);
        populate(address);
    }
    return CUDA_SUCCESS;
}
