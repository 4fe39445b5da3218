
/* ---- captures: what a graph writes and allocates takes effect when it is launched ---- */

typedef struct { long capture; CUdeviceptr address; int byte; } Write;

static CUstream capturing;
static Write *writes;
static long write_count;

static void begin_capture(CUstream stream) {
    static long captures;
    module_for("touch");
    capture_number = ++captures;
    CHECK(cuStreamBeginCapture(capturing = stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

HELPER void capture_touch(Buffer *it) {
    Buffer written = *it;
    Write write = {capture_number, it->address, next_byte(&written)};
    long at = write_count;
    while (at > 0 && writes[at - 1].capture == capture_number && writes[at - 1].address != it->address) at--;
    if (at == 0 || writes[at - 1].capture != capture_number) {
        writes = (Write *)realloc(writes, (size_t)++write_count * sizeof(Write));
        at = write_count;
    }
    writes[at - 1] = write;
    enqueue("touch", 0, capturing, it, (unsigned long long)write.byte);
}

/* After a call that failed, the capture leaves no graph and none of its buffers. */
static void end_capture(Group *name, int auto_free) {
    CUgraph graph = NULL;
    CHECK(cuStreamEndCapture(capturing, &graph));
    if (attempting && failure) {
        if (graph) cuGraphDestroy(graph);
        for (Group *group = groups; group; group = group->next)
            if (group->count && group->at[0].made_by == capture_number) group->count = 0;
    } else {
        b = add(name, 0, GRAPH);
        b->graph = graph, made_graph = 1;
        CHECK(cuGraphInstantiateWithFlags((CUgraphExec *)&b->address, graph, auto_free ? CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH : 0));
    }
    capture_number = 0;
}

static void apply_capture(Buffer *graph, CUstream stream) {
    for (Group *group = groups; group && graph->made_by; group = group->next) {
        for (Buffer *it = group->at; it < group->at + group->count; it++) {
            if (it->made_by == graph->made_by) it->stream = stream;
            for (Write *write = writes; write < writes + write_count; write++)
                if (write->capture == graph->made_by && write->address == it->address) it->byte = write->byte, it->known = it->size;
        }
    }
}

__attribute__((constructor)) static void follow_launches(void) { after_a_launch = apply_capture; }
