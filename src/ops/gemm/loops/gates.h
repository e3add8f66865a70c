// Barriers in local memory, here called gates, through which Hopper's copy engine signals. A gate opens, and starts its
// next round, once it has had its arrivals and the bytes that they expect.
#if EMULATED
#define AWAIT(gate, round) barrier(CLK_LOCAL_MEM_FENCE)
#define ARRIVE(gate)
#else
#define EXPECT_ARRIVALS(gate, count)                                                               \
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(ADDRESS(gate)), "r"(count) : "memory")
#define PUBLISH_GATES() asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory")
#define AWAIT(gate, round)                                                                                \
    asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again;}" \
                 ::"r"(ADDRESS(gate)), "r"(round) : "memory")
#define ARRIVE(gate) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(ADDRESS(gate)) : "memory")
#define ARRIVE_EXPECTING(gate, bytes)                                                                             \
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(ADDRESS(gate)), "r"(bytes) : "memory")
#endif

// The ring of stages. Each has a gate that opens when it is full, and one that opens when it is free.
typedef struct {
    local uchar *stages;
    local ulong *full, *free;
    uint stage, round;
} Ring;

INLINE void advance(Ring *ring) {
    const bool wraps = ring->stage == STAGES - 1;
    ring->stage = wraps ? 0 : ring->stage + 1;
    ring->round ^= wraps;
}

INLINE void skip(Ring *ring, uint steps) {
    ring->round ^= (ring->stage + steps) / STAGES % 2;
    ring->stage = (ring->stage + steps) % STAGES;
}

#define STAGE(ring) ((ring).stages + (ring).stage * STAGE_BYTES)
#define FOR_EACH_TILE(n, tiles) _Pragma("nounroll") for (uint n = get_group_id(0); n < (tiles); n += get_num_groups(0))

#if WGMMA
// The warps that steer need few registers, and leave the rest to those that multiply.
#define GIVE_UP_REGISTERS(kept) asm volatile(HOPPER "setmaxnreg.dec.sync.aligned.u32 " TEXT(kept) ";")
#define TAKE_REGISTERS(count) asm volatile(HOPPER "setmaxnreg.inc.sync.aligned.u32 " TEXT(count) ";")

// The whole work-group calls this, with the numbers of warps that fill a stage and that read it.
INLINE void open_gates(const Ring *ring, int fillers, int readers) {
    if (ITEM < STAGES) {
        EXPECT_ARRIVALS(ring->full + ITEM, fillers);
        EXPECT_ARRIVALS(ring->free + ITEM, readers);
    }
    PUBLISH_GATES();
    barrier(CLK_LOCAL_MEM_FENCE);
}
#endif
