// RDNA's WMMA, on wavefronts of 32. On amd.h. Compile time: RDNA, 3 or 4.
#define WARP_SIZE 32
#define ROW_LANE_BITS 16
#define FRAGMENT_BYTES 32
#define FRAGMENT_COLUMNS 8
#if RDNA == 3
#define REPLICATES 1
#define PIECES 2
#define PIECE_CHUNK(p) (p)
#define FRAGMENT_COLUMN(lane, w) (2 * (w) + (lane) / 16)
#else
#define REPLICATES 0
#define PIECES 1
#define PIECE_CHUNK(p) (LANE / 16)
#define FRAGMENT_COLUMN(lane, w) ((lane) / 16 * 8 + (w))
#endif

#ifndef EMULATED_ISA
#if RDNA == 3
#define WMMA(name, type)                                                                \
    __builtin_amdgcn_wmma_f32_16x16x16_##name##_w32(as_##type##16((uint8)(b[0], b[1])), \
                                                    as_##type##16((uint8)(a[0], a[1])), vload8(0, acc))
#else
#define WMMA(name, type) \
    __builtin_amdgcn_wmma_f32_16x16x16_##name##_w32_gfx12(as_##type##8(*b), as_##type##8(*a), vload8(0, acc))
#endif

INLINE void mma_fragments(float acc[8], const uint4 *a, const uint4 *b, local uint *exchange) {
#if JOIN(IS_HALF_, DATA)
    vstore8(WMMA(f16, half), 0, acc);
#else
    vstore8(WMMA(bf16, short), 0, acc);
#endif
}
#endif
