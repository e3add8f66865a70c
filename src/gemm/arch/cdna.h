// CDNA's MFMA, on wavefronts of 64. On amd.h. Compile time: HAS_BF16_1K; WIDENS, if half goes through float's MFMA.
#define WARP_SIZE 64
#define ROW_LANE_BITS 48
#define FRAGMENT_BYTES 64
#define PIECES 1
#define PIECE_CHUNK(p) (LANE / 16)
#define REPLICATES 0
#define FRAGMENT_COLUMNS 4
#define FRAGMENT_COLUMN(lane, w) ((lane) / 16 * 4 + (w))

#ifndef EMULATED_ISA
#define MFMA(shape, left, right) sums = __builtin_amdgcn_mfma_f32_##shape(right, left, sums, 0, 0, 0)

INLINE void mma_fragments(float acc[4], const uint4 *a, const uint4 *b, local uint *exchange) {
    float4 sums = vload4(0, acc);
#if JOIN(IS_FLOAT_, DATA)
    UNROLL for (int i = 0; i < 4; i++) MFMA(16x16x4f32, as_float4(*a)[i], as_float4(*b)[i]);
#elif JOIN(IS_HALF_, DATA) && WIDENS
    UNROLL for (int i = 0; i < 8; i++) MFMA(16x16x4f32, (float)as_half8(*a)[i], (float)as_half8(*b)[i]);
#elif JOIN(IS_HALF_, DATA)
    MFMA(16x16x16f16, as_half4(a->lo), as_half4(b->lo));
    MFMA(16x16x16f16, as_half4(a->hi), as_half4(b->hi));
#elif HAS_BF16_1K
    MFMA(16x16x16bf16_1k, as_short4(a->lo), as_short4(b->lo));
    MFMA(16x16x16bf16_1k, as_short4(a->hi), as_short4(b->hi));
#else
    UNROLL for (int i = 0; i < 4; i++) MFMA(16x16x8bf16, as_short2((*a)[i]), as_short2((*b)[i]));
#endif
    vstore4(sums, 0, acc);
}
#endif
