// The SIMT micro-kernel. Both operands lie in local memory with a line for each K.
// Compile time: TILE_M, TILE_N, TILE_K, and ITEM_M x ITEM_N, the results of a work-item.
#define A_OUTER TILE_M
#define B_OUTER TILE_N
#define PITCH(X) (X##_OUTER + 4)  // spreads a transposing store over the banks

#define BLOCKS_M (ITEM_M / 4)
#define BLOCKS_N (ITEM_N / 4)
#define ITEMS_ACROSS (TILE_N / ITEM_N)
#define OWN_ROW(i) (ITEM / ITEMS_ACROSS * 4 + (i) / 4 * (TILE_M / BLOCKS_M) + (i) % 4)
#define OWN_COLUMN(j) (ITEM % ITEMS_ACROSS * 4 + (j) * (TILE_N / BLOCKS_N))

INLINE void multiply(local const float *a_buffer, local const float *b_buffer, float4 acc[ITEM_M][BLOCKS_N]) {
    UNROLL for (int kk = 0; kk < TILE_K; kk++) {
        float4 b[BLOCKS_N];
        UNROLL for (int j = 0; j < BLOCKS_N; j++) b[j] =
            *(local const float4 *)(b_buffer + kk * PITCH(B) + OWN_COLUMN(j));
        UNROLL for (int i = 0; i < ITEM_M; i += 4) {
            const float4 a = *(local const float4 *)(a_buffer + kk * PITCH(A) + OWN_ROW(i));
            UNROLL for (int j = 0; j < BLOCKS_N; j++) {
                acc[i][j] += a.x * b[j];
                acc[i + 1][j] += a.y * b[j];
                acc[i + 2][j] += a.z * b[j];
                acc[i + 3][j] += a.w * b[j];
            }
        }
    }
}
