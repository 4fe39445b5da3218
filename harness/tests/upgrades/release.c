/* The stand-in for libcuda, as one of several releases that differ.
 *
 *   -DSTREAM_MIB=N    A process's first stream keeps so much for good.
 *   -DCONTEXT_MIB=N   A context takes so much more.
 *   -DINIT_ERROR=N    cuInit fails with this error.
 *   -DCRASHES=1       Making a stream crashes.
 *   -DDRIFTS=1        What a stream keeps is 2 MiB more in each process.
 */
#define cuInit plain_init
#define cuStreamCreate plain_stream_create
#define cuDevicePrimaryCtxRetain plain_retain
#include "../../standin/cuda.c"
#undef cuInit
#undef cuStreamCreate
#undef cuDevicePrimaryCtxRetain

#ifndef STREAM_MIB
#define STREAM_MIB 0
#endif
#ifndef CONTEXT_MIB
#define CONTEXT_MIB 0
#endif

CUresult cuInit(unsigned flags) {
#ifdef INIT_ERROR
    return INIT_ERROR;
#endif
    return plain_init(flags);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    if (!is_retained[device]) hold(device, CONTEXT_MIB * MiB);
    return plain_retain(context, device);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    static int made;
    long long kept = STREAM_MIB * MiB;
#ifdef CRASHES
    abort();
#endif
#ifdef DRIFTS
    kept += cards()->used * BLOCK;
#endif
    if (!made++) hold(0, kept);
    return plain_stream_create(stream, flags);
}
