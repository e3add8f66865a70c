// The PTX that NVIDIA's architectures share.
#define TEXT_EXPANDED(token) #token
#define TEXT(token) TEXT_EXPANDED(token)
#define ADDRESS(pointer) ((uint)(pointer))
#if INTEGER_SUM
#define ACC_1(acc, i) "+r"((acc)[i])
#else
#define ACC_1(acc, i) "+f"((acc)[i])
#endif
#define ACC_4(acc, i) ACC_1(acc, i), ACC_1(acc, i + 1), ACC_1(acc, i + 2), ACC_1(acc, i + 3)

#define SYNC_WARP() asm volatile("bar.warp.sync -1;" ::: "memory")
#define SYNC_WARPGROUP(warpgroup) asm volatile("bar.sync %0, 128;" ::"r"(3 + warpgroup) : "memory")
#define SWIZZLE_ALIGNED(storage) (storage + (-ADDRESS(storage) & (SWIZZLE_BYTES - 1)))

// Reads the first lane's value, which tells the compiler that all lanes hold the same.
INLINE uint warp_uniform(uint number) {
    asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(number));
    return number;
}

#define uniform_address(pointer) ((local void *)(size_t)warp_uniform(ADDRESS(pointer)))

INLINE float shuffle_xor(float value, const int lanes, local float *exchange) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(value) : "r"(lanes));
    return value;
}

// The compiler cannot see through it, and so works it out once, outside any loop.
INLINE local uchar *pinned_address(local const void *pointer) {
    uint address = ADDRESS(pointer);
    asm("" : "+r"(address));
    return (local uchar *)(size_t)address;
}

// Left to add `offset` itself, the compiler would keep a register for each fragment's address.
#define LDMATRIX(form)                                                                      \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0,%1,%2,%3}, [%4+%5];" \
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)                                       \
                 : "r"(ADDRESS(line)), "n"(offset)                                          \
                 : "memory")
INLINE uint4 ldmatrix_at(local const uchar *line, const int offset, const bool transposes) {
    uint a, b, c, d;
    if (transposes) LDMATRIX(".trans");
    else LDMATRIX("");
    return (uint4)(a, b, c, d);
}
#define ldmatrix(line, transposes) ldmatrix_at(line, 0, transposes)

// Turing has no cp.async.
#ifndef LACKS_CP_ASYNC
#define COMMIT_COPIES() asm volatile("cp.async.commit_group;" ::: "memory")
#define WAIT_COPIES(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")
#define CP_ASYNC(kind, size)                                                                \
    asm volatile("{.reg .pred p; setp.eq.u32 p, %2, 0; cp.async." kind " [%0], [%1], " size \
                 ", p;}" ::"r"(ADDRESS(to)),                                                \
                 "l"(from), "r"((uint)present)                                              \
                 : "memory")

// Data that is read again goes through L1.
INLINE void copy_async(local uchar *to, global const void *from, bool present, const int bytes, const bool is_reused) {
    if (bytes == 16 && is_reused) CP_ASYNC("ca.shared.global", "16");
    else if (bytes == 16) CP_ASYNC("cg.shared.global.L2::128B", "16");
    else CP_ASYNC("ca.shared.global.L2::128B", "8");
}
#endif

// Two floats as one word of DATA.
#define NARROWED(pair) JOIN3(narrow_, DATA, _2)(pair)

// Given plain stores, the compiler would merge those of several chunks, and index the accumulators at run time.
#define STORE_LOCAL_PAIR(to, offset, gap, first, second)                                                           \
    if ((gap) == 4)                                                                                                \
        asm volatile("st.shared.v2.f32 [%0+%3], {%1,%2};" ::"r"(ADDRESS(to)), "f"(first), "f"(second), "n"(offset) \
                     : "memory");                                                                                  \
    else                                                                                                           \
        asm volatile("st.shared.f32 [%0+%3], %1; st.shared.f32 [%0+%3+%4], %2;" ::"r"(ADDRESS(to)), "f"(first),    \
                     "f"(second), "n"(offset), "n"(gap)                                                            \
                     : "memory")
