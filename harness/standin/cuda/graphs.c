/* Graphs, which are lists of nodes, and capturing a stream into one. A graph is its own executable. */

enum { ALLOCATE, RELEASE, WRITE };

typedef struct {
    int what, byte;
    CUdeviceptr address;
    size_t size;
} Node;

typedef struct {
    Node *nodes;
    size_t count;
    int auto_free, is_spoilt;
    long long kernels;
} Graph;

#define BYTES_A_KERNEL 4096

/* What graphs have taken of the card for their allocations. Only a trim lowers it. */
static long long graph_held;

/* The kernels of instantiated graphs share blocks, the first of which the context has already. */
static void hold_for_kernels(long long more) {
    static long long bytes;
    hold(current->device, (bytes + more * BYTES_A_KERNEL) / BLOCK * BLOCK - bytes / BLOCK * BLOCK);
    bytes += more * BYTES_A_KERNEL;
}

static Graph *captured;
static CUstream capturing;

static void hold_for_graphs(long long bytes) {
    hold(current->device, bytes - graph_held);
    graph_held = bytes;
}

static int is_captured(CUstream stream) { return captured && stream == capturing; }

static CUresult add_node(Graph *graph, Node node) {
    if (graph->is_spoilt) return CAPTURE_INVALIDATED;
    graph->nodes = realloc(graph->nodes, (graph->count + 1) * sizeof(Node));
    graph->nodes[graph->count++] = node;
    return CUDA_SUCCESS;
}

/* What a call that cannot be captured does. */
static CUresult spoil_capture(void) {
    captured->is_spoilt = 1;
    return CAPTURE_UNSUPPORTED;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    CALL;
    *graph = calloc(1, sizeof(Graph));
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, int mode) {
    CALL;
    if (captured || !stream) return INVALID_VALUE;
    capturing = stream;
    return cuGraphCreate((CUgraph *)&captured, 0);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *out) {
    CALL;
    if (!is_captured(stream)) return INVALID_VALUE;
    *out = captured->is_spoilt ? NULL : captured;
    captured = NULL;
    return *out ? CUDA_SUCCESS : CAPTURE_INVALIDATED;
}

CUresult cuGraphDestroy(CUgraph graph) {
    CALL;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
    CALL;
    hold_for_kernels(-((Graph *)graph)->kernels);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *wanted) {
    if (cuda_version() < 11040) return NOT_SUPPORTED;
    if (wanted->poolProps.location.type != LOCATION_DEVICE) return INVALID_VALUE;
    wanted->dptr = pages(wanted->bytesize, MAP_PRIVATE);
    return add_node(graph, (Node){ALLOCATE, 0, wanted->dptr, wanted->bytesize});
}

CUresult cuGraphAddMemFreeNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUdeviceptr address) {
    if (address != ((Graph *)graph)->nodes[0].address) return INVALID_VALUE;
    return add_node(graph, (Node){RELEASE, 0, address, 0});
}

CUresult cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, CUgraphNodeParams *wanted) {
    enum { ALLOC_NODE = 10 };
    if (wanted->type == ALLOC_NODE) return cuGraphAddMemAllocNode(node, graph, after, count, &wanted->alloc);
    return cuGraphAddMemFreeNode(node, graph, after, count, wanted->free);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph instantiated, unsigned long long flags) {
    Graph *graph = *out = instantiated;
    graph->auto_free = flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    for (Node *node = graph->nodes; node < graph->nodes + graph->count; node++)
        graph->kernels += node->what == WRITE;
    hold_for_kernels(graph->kernels);
    return CUDA_SUCCESS;
}

static CUresult run_node(Graph *graph, Node *node) {
    if (node->what == RELEASE) return drop_buffer(node->address, 1 << GRAPH);
    if (node->what == WRITE) {
        memset((void *)node->address, node->byte, node->size);
        return CUDA_SUCCESS;
    }
    if (graph->auto_free) drop_buffer(node->address, 1 << GRAPH);
    if (buffer_at(node->address)) return INVALID_VALUE;
    graph_live += node->size;
    if (graph_live > graph_held) hold_for_graphs(graph_live);
    return add_buffer(node->address, node->size, GRAPH, 0, NULL);
}

CUresult cuGraphLaunch(CUgraphExec launched, CUstream stream) {
    CALL;
    Graph *graph = launched;
    CUresult code = CUDA_SUCCESS;
    if (lacks("launches")) return code;
    for (Node *node = graph->nodes; node < graph->nodes + graph->count && !code; node++) code = run_node(graph, node);
    return code;
}

CUresult cuDeviceGraphMemTrim(CUdevice device) {
    CALL;
    hold_for_graphs(graph_live);
    return CUDA_SUCCESS;
}
