// The accumulator layout of NVIDIA's mma.sync and wgmma. A warp has 16 rows of a block, and a work-item has
//     acc[4 * j + 2 * lower + right] = (row QUAD + 8 * lower, column 8 * j + 2 * QUAD_LANE + right).
#define WARP_SIZE 32
#define QUAD (LANE / 4)
#define QUAD_LANE (ITEM % 4)
#define ACC_ROW(i) (16 * WARP + QUAD + (i) / 2 % 2 * 8)
#define ACC_COLUMN(i) ((i) / 4 * 8 + 2 * QUAD_LANE + (i) % 2)

#define ACC_ROWS 2
#define ACC_AT(r, j) ((j) / 2 * 4 + 2 * (r) + (j) % 2)
#define ROW_LANE_BITS 3

#define narrow_f32_2(pair) 0  // never run

// The pairs of each 16 columns already lie as the instructions want their A.
INLINE void to_operand(uint *a, const float *acc, const int n, local uint *exchange) {
    UNROLL for (int i = 0; i < n / 4; i++) a[i] = JOIN3(narrow_, DATA, _2)((float2)(acc[2 * i], acc[2 * i + 1]));
}
