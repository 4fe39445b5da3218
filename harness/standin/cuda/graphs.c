/* Graphs with one allocation, and perhaps its free. A graph is its own executable. */

typedef struct {
    CUdeviceptr address;
    size_t size;
    int frees;
} Graph;

/* What graphs have taken of the card. Only a trim lowers it. */
static long long graph_held;

static void hold_for_graphs(long long bytes) {
    hold(current->device, bytes - graph_held);
    graph_held = bytes;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    CALL;
    *graph = calloc(1, sizeof(Graph));
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    CALL;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
    CALL;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *wanted) {
    if (cuda_version() < 11040) return NOT_SUPPORTED;
    if (wanted->poolProps.location.type != LOCATION_DEVICE) return INVALID_VALUE;
    wanted->dptr = pages(wanted->bytesize, MAP_PRIVATE);
    *(Graph *)graph = (Graph){wanted->dptr, wanted->bytesize, 0};
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemFreeNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUdeviceptr address) {
    if (address != ((Graph *)graph)->address) return INVALID_VALUE;
    ((Graph *)graph)->frees = 1;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph graph, unsigned long long flags) {
    *out = graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec launched, CUstream stream) {
    CALL;
    Graph *graph = launched;
    if (buffer_at(graph->address)) return INVALID_VALUE;
    long long peak = graph_live + graph->size;
    if (peak > graph_held) hold_for_graphs(peak);
    if (graph->frees) return CUDA_SUCCESS;
    graph_live = peak;
    return add_buffer(graph->address, graph->size, GRAPH, 0, NULL);
}

CUresult cuDeviceGraphMemTrim(CUdevice device) {
    CALL;
    hold_for_graphs(graph_live);
    return CUDA_SUCCESS;
}
