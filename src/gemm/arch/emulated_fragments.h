// The matrix instructions of Turing, CDNA and RDNA in plain OpenCL C. The places of operands and results are the
// vendors', and are not taken from the architecture's header, so a mistake there shows.
#define TURING_ISA 0
#define CDNA_ISA 1
#define RDNA3_ISA 2
#define RDNA4_ISA 3
#undef UNROLL
#define UNROLL _Pragma("nounroll")  // a CPU's compiler takes minutes over the unrolled loops

#define MMA_EXCHANGE (THREADS * PIECES * 8)
#define WIDEN_f16(words, i) vload_half(i, (local const half *)(words))
#define WIDEN_bf16(words, i) as_float((uint)((local const ushort *)(words))[i] << 16)
#define WIDEN_f32(words, i) as_float((words)[i])

INLINE float shuffle_xor(float value, const int lanes, local float *exchange) {
    barrier(CLK_LOCAL_MEM_FENCE);
    exchange[ITEM] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    return exchange[ITEM ^ lanes];
}

// Of the first `chunks` chunks that one lane holds of A, from piece p, and that another holds of B, from piece q.
INLINE float lane_product(local const uint *warp, int a_lane, int p, int b_lane, int q, const int chunks) {
    local const uint *a = warp + (a_lane * 2 * PIECES + p) * 4, *b = warp + ((b_lane * 2 + 1) * PIECES + q) * 4;
    float sum = 0.0f;
    UNROLL for (int k = 0; k < chunks * 16 / (int)sizeof(STORAGE(DATA)); k++) sum += JOIN(WIDEN_, DATA)(a, k) * JOIN(WIDEN_, DATA)(b, k);
    return sum;
}

INLINE void mma_fragments(float *acc, const uint4 *a, const uint4 *b, local uint *exchange) {
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int p = 0; p < 2 * PIECES; p++) vstore4(p < PIECES ? a[p] : b[p - PIECES], ITEM * 2 * PIECES + p, exchange);
    barrier(CLK_LOCAL_MEM_FENCE);
    local const uint *warp = exchange + (ITEM - LANE) * PIECES * 8;
    const int line = LANE % 16, group = LANE / 16;
    UNROLL for (int i = 0; i < 256 / WARP_SIZE; i++) UNROLL for (int part = 0; part < 4; part++) {
        if (EMULATED_ISA == TURING_ISA)
            acc[i] += lane_product(warp, LANE / 4 * 4 + part, i / 4, (LANE % 4 * 2 + i % 2) * 4 + part, i / 2 % 2, 1);
        else if (EMULATED_ISA == CDNA_ISA) acc[i] += lane_product(warp, line + 16 * part, 0, 4 * group + i + 16 * part, 0, 1);
        // Each half of the wavefront reads its own copy.
        else if (EMULATED_ISA == RDNA3_ISA && part == 0) acc[i] += lane_product(warp, LANE, 0, 2 * i + group + 16 * group, 0, PIECES);
        else if (EMULATED_ISA == RDNA4_ISA && part < 2) acc[i] += lane_product(warp, line + 16 * part, 0, 8 * group + i + 16 * part, 0, 1);
    }
}
