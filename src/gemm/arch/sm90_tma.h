// Hopper's TMA, its mbarriers, and what else warp specialization needs. On sm90.h.
#define HAS_PRODUCER_WARPS 1

// An mbarrier completes its phase once it has had its arrivals, and the bytes that they expect.
#define MBARRIER_INIT(mbarrier, arrivals) \
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(ADDRESS(mbarrier)), "r"(arrivals) : "memory")
#define FENCE_MBARRIER_INIT() \
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory")
#define MBARRIER_WAIT(mbarrier, phase)                                                                           \
    asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again;}" ::"r"( \
                     ADDRESS(mbarrier)),                                                                         \
                 "r"(phase)                                                                                      \
                 : "memory")
#define MBARRIER_ARRIVE(mbarrier) \
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(ADDRESS(mbarrier)) : "memory")
#define MBARRIER_ARRIVE_EXPECTING(mbarrier, bytes) \
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(ADDRESS(mbarrier)), "r"(bytes) : "memory")

// Named barriers between two warpgroups. SYNC_WARPGROUP takes the numbers from 3 on.
#define PAIR_BARRIER_SYNC(number) asm volatile("bar.sync %0, 256;" ::"r"(number) : "memory")
#define PAIR_BARRIER_ARRIVE(number) asm volatile("bar.arrive %0, 256;" ::"r"(number) : "memory")
#define PAIR_BARRIER_SYNC_IF(condition) \
    asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p bar.sync 1, 256;}" ::"r"((uint)(condition)) : "memory")

// Producers need few registers, and leave the rest to the consumers.
#define GIVE_UP_REGISTERS(kept) asm volatile(HOPPER "setmaxnreg.dec.sync.aligned.u32 " TEXT(kept) ";")
#define TAKE_REGISTERS(count) asm volatile(HOPPER "setmaxnreg.inc.sync.aligned.u32 " TEXT(count) ";")

#define TMA_LOAD_BYTES(to, from, bytes, mbarrier)                                                                     \
    asm volatile(                                                                                                     \
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(ADDRESS(to)), \
        "l"(from), "n"(bytes), "r"(ADDRESS(mbarrier))                                                                 \
        : "memory")

// Maps count in 16 bits. Told that those are floats, TMA rounds them to TF32 on their way.
#if HOLDS_TF32
#define ELEMENT_TYPE "11"
#define IN_ELEMENTS(counts, axis) (counts[axis] >> (axis == 0))
#else
#define ELEMENT_TYPE "1"
#define IN_ELEMENTS(counts, axis) counts[axis]
#endif

INLINE void tma_load_box(global const uchar *descriptor, const int at[TMA_RANK], local uchar *lines,
                         local ulong *mbarrier) {
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%3,%4,%5,%6,%7}], [%2];" ::"r"(ADDRESS(lines)),
        "l"(descriptor), "r"(ADDRESS(mbarrier)), "r"(IN_ELEMENTS(at, 0)), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
        : "memory");
}

#define REPLACE(field, bits) HOPPER "tensormap.replace.tile." field ".shared::cta.b1024." bits " [%0], "
#define DESCRIBE_AXIS(axis)                                                                                       \
    asm volatile(REPLACE("global_dim", "b32") #axis ", %1; " REPLACE("box_dim", "b32") #axis                      \
                 ", %2; " REPLACE("element_stride", "b32") #axis ", %3;" ::"r"(ADDRESS(draft)),                   \
                 "r"(IN_ELEMENTS(map->lengths, axis)), "r"(IN_ELEMENTS(map->box, axis)), "r"(map->spacings[axis]) \
                 : "memory")
#define DESCRIBE_STRIDE(number)                                                                                       \
    asm volatile(REPLACE("global_stride", "b64") #number ", %1;" ::"r"(ADDRESS(draft)), "l"(map->strides[number + 1]) \
                 : "memory")

// TMA reads a tensor's address from a descriptor in global memory. OpenCL tells the host no address, so a warp of each
// work-group writes its own, by way of `draft`.
INLINE void tma_describe(const TensorMap *map, global const uchar *tensor, local uint *draft,
                         global uchar *descriptor) {
    draft[LANE] = 0;
    SYNC_WARP();
    if (LANE == 0) {
        // With the 128-byte swizzle.
        asm volatile(REPLACE("global_address", "b64") "%1; " REPLACE("rank", "b32") "4; " REPLACE("elemtype", "b32")
                         ELEMENT_TYPE "; " REPLACE("swizzle_mode", "b32") "3;" ::"r"(ADDRESS(draft)),
                     "l"(tensor + map->start)
                     : "memory");
        DESCRIBE_AXIS(0);
        DESCRIBE_AXIS(1);
        DESCRIBE_AXIS(2);
        DESCRIBE_AXIS(3);
        DESCRIBE_AXIS(4);
        DESCRIBE_STRIDE(0);
        DESCRIBE_STRIDE(1);
        DESCRIBE_STRIDE(2);
        DESCRIBE_STRIDE(3);
    }
    SYNC_WARP();
    asm volatile(HOPPER
                 "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
                 "[%0], [%1], 128; fence.proxy.tensormap::generic.acquire.gpu [%0], 128; "
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::"l"(descriptor),
                 "r"(ADDRESS(draft))
                 : "memory");
}
