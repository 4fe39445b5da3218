
/* The module that has a stock kernel. It is loaded on first use, and kept. */
static CUmodule module_for(const char *name) {
    static struct { CUmodule module; CUcontext context; int generation; } loaded[2];
    int heap = !strcmp(name, "heap");
    if (loaded[heap].context != context || loaded[heap].generation != generation) {
        CHECK(cuModuleLoadData(&loaded[heap].module, heap ? HEAP : STOCK));
        loaded[heap].context = context, loaded[heap].generation = generation;
    }
    return loaded[heap].module;
}

/* Launches a stock kernel, and waits for nothing. */
static void enqueue(const char *name, CUmodule module, CUstream stream, Buffer *it, unsigned long long value) {
    unsigned long long address = it ? it->address : 0, size = it ? (unsigned long long)it->size : 0;
    void *arguments[] = {&address, &size, &value};
    CUfunction function;
    CHECK(cuModuleGetFunction(&function, module && strcmp(name, "heap") ? module : module_for(name), name));
    CHECK(cuLaunchKernel(function, it ? 1024 : 1, 1, 1, it ? 256 : 1, 1, 1, 0, stream, arguments, NULL));
}

/* Launches a stock kernel, and waits for it unless it is `spin`. */
static void launch(const char *name, CUmodule module, CUstream stream, Buffer *it, unsigned long long value) {
    if (it) CHECK(cuCtxSynchronize());
    enqueue(name, module, stream, it, value);
    if (strcmp(name, "spin")) CHECK(stream ? cuStreamSynchronize(stream) : cuCtxSynchronize());
}

static void touch_by_kernel(Buffer *it) { launch("touch", 0, 0, it, (unsigned long long)it->byte); }
__attribute__((constructor)) static void use_kernel_for_managed(void) { touch_managed = touch_by_kernel; }
