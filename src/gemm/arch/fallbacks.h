// Plain OpenCL C for whatever an architecture's header has left out.

// An asynchronous mma() returns once it has been issued. MMA_WAIT leaves at most `pending` blocks in flight, and
// mma_hold keeps the compiler from moving a read of the accumulators above that wait.
#ifndef MMA_IS_ASYNC
#define MMA_IS_ASYNC 0
#define MMA_BEGIN()
#define MMA_COMMIT()
#define MMA_WAIT(pending)
#define FENCE_ASYNC_PROXY()
#define BEGIN_KERNEL()
INLINE void mma_hold(Accumulator *acc, const int n) {}
#endif

// Where accumulator i of all the blocks of an mma() lies, unless the warps divide those up in another way.
#ifndef MMA_ROW
#define MMA_ROW(i, blocks, n) ((i) / ((n) / 2) * 64 + ACC_ROW((i) % ((n) / 2)))
#define MMA_COLUMN(i, n) ACC_COLUMN((i) % ((n) / 2))
#endif

// copy_async moves 16 or 8 bytes, or zeros in their place. WAIT_COPIES leaves at most `pending` commits in flight.
#ifndef COMMIT_COPIES
#define COMMIT_COPIES()
#define WAIT_COPIES(pending)
INLINE void copy_async(local uchar *to, global const void *from, bool present, const int bytes, const bool is_reused) {
    if (bytes == 16) *(local uint4 *)to = present ? *(global const uint4 *)from : 0;
    else *(local uint2 *)to = present ? *(global const uint2 *)from : 0;
}
#endif

#ifndef SYNC_WARP
#define SYNC_WARP() barrier(CLK_LOCAL_MEM_FENCE)
#define SYNC_WARPGROUP(warpgroup) barrier(CLK_LOCAL_MEM_FENCE)
#define SWIZZLE_ALIGNED(storage) (storage)
#define warp_uniform(number) (number)
#endif

// STORE_LOCAL_PAIR stores two floats `gap` bytes apart, at `to` plus a constant.
#ifndef STORE_LOCAL_PAIR
#define STORE_LOCAL_PAIR(to, offset, gap, first, second) \
    (*(local float *)((to) + (offset)) = first, *(local float *)((to) + (offset) + (gap)) = second)
#endif

// With producer warps, TMA runs beside the consumers. Without, the consumers copy each stage just before they use it.
#ifndef HAS_PRODUCER_WARPS
#define HAS_PRODUCER_WARPS 0
#define MBARRIER_WAIT(mbarrier, phase) barrier(CLK_LOCAL_MEM_FENCE)
#define MBARRIER_ARRIVE(mbarrier)
#endif

#ifndef CHAIN_EXCHANGE
#define CHAIN_EXCHANGE(k) 1
#endif

#ifndef TF32_EXCHANGE
#define TF32_EXCHANGE 1
#endif

#define own_warpgroup() (THREADS > WARPGROUP_SIZE ? (int)warp_uniform(WARPGROUP) : 0)
