// Hopper's matrix instruction, wgmma. On m16n8.h and ptx.h.
// Compile time: USES_N32, USES_N64, USES_N96, USES_N112, USES_N128, USES_N200 or USES_N256, for each n that the kernel passes.

// The first build, for sm_90, must not see Hopper's own instructions. ptx_edits.rs removes this mark for the second.
#define HOPPER "//WG "
// It removes this statement too. Until then, the assembler has nothing to spend time on.
#define BEGIN_KERNEL() asm volatile("exit; //WG")

// For each n: the accumulators as an instruction's first operands, their list, and the numbers of the next operands.
// clang-format off
#define ACC_16(acc, i) ACC_4(acc, i), ACC_4(acc, i + 4), ACC_4(acc, i + 8), ACC_4(acc, i + 12)
#define ACC_32(acc, i) ACC_16(acc, i), ACC_16(acc, i + 16)
#define ACC_64(acc, i) ACC_32(acc, i), ACC_32(acc, i + 32)
#define TEN(t) ",%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define FIRST_10 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9"
#define FIRST_50 FIRST_10 TEN(1) TEN(2) TEN(3) TEN(4)
#define FIRST_60 FIRST_50 TEN(5)
#define FIRST_96 FIRST_60 TEN(6) TEN(7) TEN(8) ",%90,%91,%92,%93,%94,%95"
#define FIRST_100 FIRST_96 ",%96,%97,%98,%99"
#define OPERANDS_32 ACC_16(acc, 0)
#define OPERANDS_64 ACC_32(acc, 0)
#define OPERANDS_96 ACC_32(acc, 0), ACC_16(acc, 32)
#define OPERANDS_112 ACC_32(acc, 0), ACC_16(acc, 32), ACC_4(acc, 48), ACC_4(acc, 52)
#define OPERANDS_128 ACC_64(acc, 0)
#define OPERANDS_200 ACC_64(acc, 0), ACC_32(acc, 64), ACC_4(acc, 96)
#define OPERANDS_256 ACC_64(acc, 0), ACC_64(acc, 64)
#define NUMBERED_32(use) use("32", "{" FIRST_10 ",%10,%11,%12,%13,%14,%15}", "%16", "%17", "%18", "%19", "%20", "%21")
#define NUMBERED_64(use) use("64", "{" FIRST_10 TEN(1) TEN(2) ",%30,%31}", "%32", "%33", "%34", "%35", "%36", "%37")
#define NUMBERED_96(use) use("96", "{" FIRST_10 TEN(1) TEN(2) TEN(3) ",%40,%41,%42,%43,%44,%45,%46,%47}", \
                             "%48", "%49", "%50", "%51", "%52", "%53")
#define NUMBERED_112(use) use("112", "{" FIRST_50 ",%50,%51,%52,%53,%54,%55}", "%56", "%57", "%58", "%59", "%60", "%61")
#define NUMBERED_128(use) use("128", "{" FIRST_60 ",%60,%61,%62,%63}", "%64", "%65", "%66", "%67", "%68", "%69")
#define NUMBERED_200(use) use("200", "{" FIRST_100 "}", "%100", "%101", "%102", "%103", "%104", "%105")
#define NUMBERED_256(use) use("256", "{" FIRST_100 TEN(10) TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127}", \
                              "%128", "%129", "%130", "%131", "%132", "%133")
// clang-format on

// Runs statement(n) with n as a literal. The compiler's time goes by asm operands, so unused widths are left out.
#define IF_USED_0(statement, width)
#define IF_USED_1(statement, width) \
    if (n == width) statement(width);
#define IF_USED(statement, width) JOIN(IF_USED_, USES_N##width)(statement, width)
#define WITH_LITERAL_N(statement) \
    IF_USED(statement, 32)        \
    IF_USED(statement, 64)        \
    IF_USED(statement, 96)        \
    IF_USED(statement, 112) IF_USED(statement, 128) IF_USED(statement, 200) IF_USED(statement, 256)

#define MMA_IS_ASYNC 1
#define MMA_BEGIN() asm volatile(HOPPER "wgmma.fence.sync.aligned;" ::: "memory")
#define MMA_COMMIT() asm volatile(HOPPER "wgmma.commit_group.sync.aligned;" ::: "memory")
#define MMA_WAIT(pending) asm volatile(HOPPER "wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory")
// Lets wgmma see this work-item's stores to local memory, once a barrier has followed. The fence waits for every load
// in flight, and the warp barrier keeps the assembler from moving later loads above it.
#define FENCE_ASYNC_PROXY() asm volatile("fence.proxy.async.shared::cta; bar.warp.sync -1;" ::: "memory")

#define HOLD(width) asm volatile("" : OPERANDS_##width::"memory")
INLINE void mma_hold(Accumulator *acc, const int n){WITH_LITERAL_N(HOLD)}

// A matrix descriptor for the 128-byte swizzle. In an MN-major operand, each 64 of M or N lie `lines` from the next.
// Adding i to a descriptor moves it 16 i bytes on.
INLINE ulong matrix_descriptor(local const uchar *start, const int lines) {
    return (ADDRESS(start) >> 4 & 0x3fff) | (ulong)(lines * LINE_BYTES >> 4) << 16 | (ulong)(SWIZZLE_BYTES >> 4) << 32 |
           1UL << 62;
}

// One instruction, on 32 bytes of K. The PTX registers a and b hold the low words of the descriptors of a step.
// clang-format off
#if INTEGER_SUM
#define TYPED(acc, transposes) "k32.s32.s8.s8 " acc ", left, right, 1; "
#elif HOLDS_TF32
#define TYPED(acc, transposes) "k8.f32.tf32.tf32 " acc ", left, right, 1, 1, 1; "
#else
#define TYPED(acc, transposes) "k16.f32." TEXT(DATA) "." TEXT(DATA) " " acc ", left, right, 1, 1, 1, " transposes "; "
#endif
#define WGMMA_REGISTERS ".reg .b32 a, b, low, high; .reg .b64 left, right; mov.b32 high, 0x40000040; "
#define MOVED_DESCRIPTOR(name, start, k, is_mn_major) \
    "add.u32 low, " start "+" k "*(2+126*" is_mn_major "); mov.b64 " name ", {low, high}; "
#define WGMMA_AT(n, acc, block, k, a_is_m_major, b_is_n_major)                                            \
    MOVED_DESCRIPTOR("left", "a, 512*" block, k, a_is_m_major) MOVED_DESCRIPTOR("right", "b, 0", k, b_is_n_major) \
    "wgmma.mma_async.sync.aligned.m64n" n TYPED(acc, a_is_m_major ", " b_is_n_major)
#define WHOLE_STEP(n, acc, a_low, b_low, m, t, spare, idle)                                     \
    "{" WGMMA_REGISTERS "mov.b32 a, " a_low "; mov.b32 b, " b_low "; wgmma.fence.sync.aligned; " \
    WGMMA_AT(n, acc, "0", "0", m, t) WGMMA_AT(n, acc, "0", "1", m, t) WGMMA_AT(n, acc, "0", "2", m, t)   \
    WGMMA_AT(n, acc, "0", "3", m, t) "wgmma.commit_group.sync.aligned;}"
// clang-format on

// The four instructions share one asm statement, for the compiler's sake.
#define WGMMA(width)                                                                                            \
    asm volatile(HOPPER NUMBERED_##width(WHOLE_STEP)                                                            \
                 : OPERANDS_##width                                                                             \
                 : "r"((uint)matrix_descriptor(a.panels + block * PANEL_BYTES, 64)),                            \
                   "r"((uint)matrix_descriptor(b.panels, 64)), "n"((int)!a.is_k_major), "n"((int)!b.is_k_major) \
                 : "memory")

INLINE void mma(Operand a, Operand b, Accumulator *acc, const int blocks, const int n, int depth) {
    UNROLL for (int block = 0; block < blocks; block++, acc += n / 2) { WITH_LITERAL_N(WGMMA) }
}

#define WGMMA_16_BIT(n, acc) "wgmma.mma_async.sync.aligned.m64n" n "k16.f32." TEXT(DATA) "." TEXT(DATA) " " acc ", "
#define FROM_LOCAL(n, acc, a, b, keeps, m, t, idle) WGMMA_16_BIT(n, acc) a ", " b ", " keeps ", 1, 1, " m ", " t ";"
#define WGMMA_FROM_LOCAL(width, keeps)                \
    asm volatile(HOPPER NUMBERED_##width(FROM_LOCAL) \
                 : OPERANDS_##width                  \
                 : "l"(left), "l"(right), "n"(keeps), "n"((int)!a_is_k_major), "n"((int)!b_is_k_major))
#define WGMMA_FROM_ZERO(width) WGMMA_FROM_LOCAL(width, 0)
#define WGMMA_ADDING(width) WGMMA_FROM_LOCAL(width, 1)

INLINE void mma_on_descriptors(float *acc, const int n, ulong left, const bool a_is_k_major, ulong right,
                               const bool b_is_k_major, const bool is_first) {
    if (is_first) {
        WITH_LITERAL_N(WGMMA_FROM_ZERO)
    } else {
        WITH_LITERAL_N(WGMMA_ADDING)
    }
}

INLINE void mma_from_local(float *acc, const int n, local const uchar *a, const int a_lines, local const uchar *b, const int depth, local uint *exchange) {
    UNROLL for (int k = 0; k < depth; k += 16) {
        const ulong left = matrix_descriptor(a, 64) + (k / 64 * a_lines * LINE_BYTES + k % 64 * 2) / 16;
        const ulong right = matrix_descriptor(b, 64) + (k / 64 * n * LINE_BYTES + k % 64 * 2) / 16;
        mma_on_descriptors(acc, n, left, true, right, true, k == 0);
    }
}

INLINE void mma_in_halves(const Operand a, const Operand b, float *acc, const int n) {
    MMA_BEGIN();
    FOR_EACH_HALF_TERM(term, k) {
        const ulong left = matrix_descriptor(a.panels, 64) + byte_of(a.is_k_major, 0, k + 16 * A_PART(term, 3)) / 16;
        const ulong right = matrix_descriptor(b.panels, 64) + byte_of(b.is_k_major, 0, k + 16 * B_PART(term)) / 16;
        mma_on_descriptors(acc, n, left, a.is_k_major, right, b.is_k_major, term + k == 0);
    }
    MMA_COMMIT();
}

#define FROM_REGISTERS(n, acc, a0, a1, a2, a3, b, unused) \
    WGMMA_16_BIT(n, acc) "{" a0 "," a1 "," a2 "," a3 "}, " b ", 1, 1, 1, 1;"
#define WGMMA_FROM_REGISTERS(width) \
    asm volatile(HOPPER NUMBERED_##width(FROM_REGISTERS) : OPERANDS_##width : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(right))

INLINE void mma_from_registers(float *acc, const int n, const uint *a, local const uchar *b, const int depth, local uint *exchange) {
    UNROLL for (int k = 0; k < depth; k += 16, a += 4) {
        const ulong right = matrix_descriptor(b, depth) + k * LINE_BYTES / 16;
        WITH_LITERAL_N(WGMMA_FROM_REGISTERS)
    }
}

#define ON_FRAGMENT(form, acc, a0, a1, a2, a3, b, keeps) \
    "wgmma.mma_async.sync.aligned.m64n" form acc ", {" a0 "," a1 "," a2 "," a3 "}, " b ", " keeps ", 1, 1"
#define IN_TF32(n, acc, a0, a1, a2, a3, b, keeps) ON_FRAGMENT(n "k8.f32.tf32.tf32 ", acc, a0, a1, a2, a3, b, keeps) ";"
#define IN_BF16(n, acc, a0, a1, a2, a3, b, keeps) ON_FRAGMENT(n "k16.f32.bf16.bf16 ", acc, a0, a1, a2, a3, b, keeps) ", 0;"
#define WGMMA_TERM(width, type) \
    asm volatile(HOPPER NUMBERED_##width(type) : OPERANDS_##width : "r"(f.x), "r"(f.y), "r"(f.z), "r"(f.w), "l"(at), "n"(keeps))
#define WGMMA_TF32(width) WGMMA_TERM(width, IN_TF32)
#define WGMMA_BF16(width) WGMMA_TERM(width, IN_BF16)

INLINE void mma_tf32(Fragments a, local const uchar *b, float *acc, const int n, const int terms, local uint4 *exchange) {
    MMA_BEGIN();
    const ulong start = matrix_descriptor(b, 64);
    FOR_EACH_TF32_TERM(term, k, terms) {
        const uint4 f = a[A_PART(term, terms)][k];
        const ulong at = start + 2 * k + B_PART(term) * n * LINE_BYTES / 16;
        const int keeps = terms == 1 || term > 3 - terms || k > 0;
        if (IS_IN_BF16(term, terms)) {
            WITH_LITERAL_N(WGMMA_BF16)
        } else {
            WITH_LITERAL_N(WGMMA_TF32)
        }
    }
    MMA_COMMIT();
}

// Four 8 x 8 matrices of 16-bit elements. Each lane gives the address of one line of one of them.
#define STMATRIX(form)                                                                                           \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" form ".shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(line), "r"(four[0]), \
                 "r"(four[1]), "r"(four[2]), "r"(four[3]) : "memory")
INLINE void stmatrix(uint line, const uint four[4], const bool transposes) {
    if (transposes) STMATRIX(".trans");
    else STMATRIX("");
}
