/* A stand-in for libcuda, backed by ordinary memory, so that tests reach memback's real calls with no GPU.
 *
 *   STANDIN_CARDS=FILE     Where processes keep their holdings. This one is required.
 *   STANDIN_LOG=FILE       Gets the name of each call that is made.
 *   STANDIN_GPUS=2         There are two cards.
 *   STANDIN_INIT=N         cuInit fails with this error.
 *   STANDIN_CUDA=11030     The driver is for this version of CUDA.
 *   STANDIN_INTEGRATED=1   The GPU says that it shares the host's memory.
 *   STANDIN_MEET=N         An allocation of 13 MiB fails unless N threads are making one at the same time.
 *   STANDIN_PAGES=N        Processes take pages of the card, and N others have loaded the driver. Three more do so
 *                          at the first allocation of 13 MiB.
 *   STANDIN_GAPS=N         With those, N pages stay held, as when processes that ended have left gaps in them.
 *   STANDIN_LOSES=N        A process's first allocation of 13 MiB, and every Nth after it, loses 64 KiB that NVML
 *                          does not count. With -N, all processes are counted together, and the first two lose it.
 *   STANDIN_LACKS=WORDS    It lacks any of: concurrent-managed, pools, vmm, register, ipc, ptx. Without
 *                          `launches`, launching a graph does nothing.
 *
 * The parts are included, so that one quick run of the compiler builds it.
 */
#define _GNU_SOURCE
#include "cuda.h"
#include "cards.h"

#include "cuda/state.c"

#include "cuda/contexts.c"
#include "cuda/devices.c"
#include "cuda/graphs.c"
#include "cuda/heap.c"
#include "cuda/kernels.c"
#include "cuda/memory.c"
#include "cuda/pools.c"
#include "cuda/sharing.c"
#include "cuda/streams.c"
#include "cuda/vmm.c"
