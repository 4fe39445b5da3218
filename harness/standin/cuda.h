/* The part of the driver API that the stand-in library has, declared as CUDA 12 declares it. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define CUDA_VERSION 12080
typedef int CUresult, CUdevice, CUmemLocationType, CUmem_advise;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef void *CUcontext, *CUstream, *CUevent, *CUmodule, *CUfunction, *CUmemoryPool, *CUgraph, *CUgraphExec, *CUgraphNode, *CUarray;
typedef struct { int type, id; } CUmemLocation;
typedef struct { int allocType, handleTypes; CUmemLocation location; char rest[72]; } CUmemPoolProps;
typedef struct { int type, requestedHandleTypes; CUmemLocation location; char rest[16]; } CUmemAllocationProp;
typedef struct { CUmemLocation location; int flags; } CUmemAccessDesc;
typedef struct { CUmemPoolProps poolProps; void *accessDescs; size_t accessDescCount, bytesize; CUdeviceptr dptr; } CUDA_MEM_ALLOC_NODE_PARAMS;
typedef struct { size_t Width, Height; int Format; unsigned NumChannels; } CUDA_ARRAY_DESCRIPTOR;
typedef struct { int type; long long reserved; union { CUDA_MEM_ALLOC_NODE_PARAMS alloc; CUdeviceptr free; }; } CUgraphNodeParams;
typedef struct { int type; void *handle[2]; unsigned long long size; } CUDA_EXTERNAL_MEMORY_HANDLE_DESC;
typedef struct { char reserved[64]; } CUipcMemHandle;

enum {
    CUDA_ERROR_OUT_OF_MEMORY = 2, CUDA_ERROR_UNKNOWN = 999, CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_CAPTURE_MODE_GLOBAL = 0, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH = 1,
    CUDA_SUCCESS = 0, CU_DEVICE_CPU = -1, CU_EVENT_DISABLE_TIMING = 2, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
    CU_LIMIT_STACK_SIZE = 0, CU_LIMIT_MALLOC_HEAP_SIZE = 2, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1, CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
    CU_MEM_ATTACH_GLOBAL = 1, CU_MEM_ATTACH_HOST = 2, CU_MEM_ATTACH_SINGLE = 4,
    CU_MEM_ADVISE_SET_READ_MOSTLY = 1, CU_MEM_ADVISE_SET_PREFERRED_LOCATION = 3, CU_MEM_ADVISE_SET_ACCESSED_BY = 5,
};

#define cuArrayCreate cuArrayCreate_v2
#define cuCtxCreate cuCtxCreate_v2
#define cuCtxDestroy cuCtxDestroy_v2
#define cuCtxPopCurrent cuCtxPopCurrent_v2
#define cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2
#define cuEventDestroy cuEventDestroy_v2
#define cuIpcOpenMemHandle cuIpcOpenMemHandle_v2
#define cuMemAlloc cuMemAlloc_v2
#define cuMemFree cuMemFree_v2
#define cuMemGetInfo cuMemGetInfo_v2
#define cuMemHostRegister cuMemHostRegister_v2
#define cuMemcpyDtoH cuMemcpyDtoH_v2
#define cuMemcpyHtoD cuMemcpyHtoD_v2
#define cuMemsetD8 cuMemsetD8_v2
#define cuStreamBeginCapture cuStreamBeginCapture_v2
#define cuStreamDestroy cuStreamDestroy_v2

CUresult cuInit(unsigned), cuDeviceGet(CUdevice *, int), cuDevicePrimaryCtxRetain(CUcontext *, CUdevice), cuDevicePrimaryCtxReset(CUdevice);
CUresult cuCtxCreate(CUcontext *, unsigned, CUdevice), cuCtxDestroy(CUcontext), cuCtxPopCurrent(CUcontext *), cuCtxSetCurrent(CUcontext);
CUresult cuCtxGetDevice(CUdevice *), cuCtxSynchronize(void), cuCtxSetLimit(int, size_t), cuMemGetInfo(size_t *, size_t *);
CUresult cuMemAlloc(CUdeviceptr *, size_t), cuMemAllocManaged(CUdeviceptr *, size_t, unsigned), cuMemFree(CUdeviceptr);
CUresult cuArrayCreate(CUarray *, const CUDA_ARRAY_DESCRIPTOR *), cuArrayDestroy(CUarray);
CUresult cuMemHostAlloc(void **, size_t, unsigned), cuMemFreeHost(void *), cuMemHostRegister(void *, size_t, unsigned), cuMemHostUnregister(void *);
CUresult cuMemsetD8(CUdeviceptr, unsigned char, size_t), cuMemcpy(CUdeviceptr, CUdeviceptr, size_t);
CUresult cuMemcpyHtoD(CUdeviceptr, const void *, size_t), cuMemcpyDtoH(void *, CUdeviceptr, size_t);
CUresult cuMemPrefetchAsync(CUdeviceptr, size_t, CUdevice, CUstream), cuMemAdvise(CUdeviceptr, size_t, CUmem_advise, CUdevice);
CUresult cuStreamAttachMemAsync(CUstream, CUdeviceptr, size_t, unsigned);
CUresult cuStreamCreate(CUstream *, unsigned), cuStreamDestroy(CUstream), cuStreamSynchronize(CUstream), cuStreamWaitEvent(CUstream, CUevent, unsigned);
CUresult cuStreamBeginCapture(CUstream, int), cuStreamEndCapture(CUstream, CUgraph *), cuLaunchHostFunc(CUstream, void (*)(void *), void *);
CUresult cuEventCreate(CUevent *, unsigned), cuEventDestroy(CUevent), cuEventRecord(CUevent, CUstream), cuEventSynchronize(CUevent);
CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *, CUdevice), cuMemPoolCreate(CUmemoryPool *, const CUmemPoolProps *), cuMemPoolDestroy(CUmemoryPool);
CUresult cuMemPoolSetAttribute(CUmemoryPool, int, void *), cuMemPoolTrimTo(CUmemoryPool, size_t);
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *, size_t, CUmemoryPool, CUstream), cuMemFreeAsync(CUdeviceptr, CUstream);
CUresult cuMemAddressReserve(CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long), cuMemAddressFree(CUdeviceptr, size_t);
CUresult cuMemCreate(CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, unsigned long long), cuMemRelease(CUmemGenericAllocationHandle);
CUresult cuMemMap(CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long), cuMemUnmap(CUdeviceptr, size_t);
CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc *, size_t), cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *, void *);
CUresult cuGraphCreate(CUgraph *, unsigned), cuGraphDestroy(CUgraph), cuGraphExecDestroy(CUgraphExec), cuDeviceGraphMemTrim(CUdevice);
CUresult cuGraphAddMemAllocNode(CUgraphNode *, CUgraph, const CUgraphNode *, size_t, CUDA_MEM_ALLOC_NODE_PARAMS *);
CUresult cuGraphAddMemFreeNode(CUgraphNode *, CUgraph, const CUgraphNode *, size_t, CUdeviceptr);
CUresult cuGraphInstantiateWithFlags(CUgraphExec *, CUgraph, unsigned long long), cuGraphLaunch(CUgraphExec, CUstream);
CUresult cuModuleLoadData(CUmodule *, const void *), cuModuleUnload(CUmodule), cuModuleGetFunction(CUfunction *, CUmodule, const char *);
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, void **, void **);
CUresult cuIpcGetMemHandle(CUipcMemHandle *, CUdeviceptr), cuIpcOpenMemHandle(CUdeviceptr *, CUipcMemHandle, unsigned), cuIpcCloseMemHandle(CUdeviceptr);
CUresult cuGraphAddNode(CUgraphNode *, CUgraph, const CUgraphNode *, size_t, CUgraphNodeParams *);
CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *, void *, int), cuMulticastCreate(CUmemGenericAllocationHandle *, const void *);
CUresult cuImportExternalMemory(void **, const CUDA_EXTERNAL_MEMORY_HANDLE_DESC *), cuDestroyExternalMemory(void *);
CUresult cuGreenCtxCreate(void **, void *, CUdevice, unsigned), cuGreenCtxDestroy(void *);
