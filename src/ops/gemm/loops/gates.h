// Barriers in local memory, here called gates, through which Hopper's copy engine signals. A gate opens, and starts its
// next round, once it has had its arrivals and the bytes that they expect.
#if EMULATED
#define AWAIT(gate, round) barrier(CLK_LOCAL_MEM_FENCE)
#define ARRIVE(gate)
#elif WGMMA
#define SYNC_WARP() asm volatile("bar.warp.sync -1;" ::: "memory")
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
