// The multistage loop in whole steps. Other work-groups, or asynchronous MMAs, hide its waits. On multistage_loads.h.

// A table holds outer positions for good, or the K indices of two steps: the one being loaded and the next.
#define TABLE_LENGTH(X) (X##_VEC > 1 ? 1 : X##_K_MAJOR ? X##_OUTER : 2 * TILE_K)
typedef struct {
    Position a[TABLE_LENGTH(A)] __attribute__((aligned(16)));
    Position b[TABLE_LENGTH(B)] __attribute__((aligned(16)));
} Tables;
#define TABLE_OF_STEP(X, table, step) (table + (X##_VEC == 1 && !X##_K_MAJOR ? (step) % 2 * TILE_K : 0))
#define FILL_OUTER_TABLE(X, table)   \
    if (X##_VEC == 1 && X##_K_MAJOR) \
        for (int i = ITEM; i < X##_OUTER; i += THREADS) table[i] = X##_outer(c, tile, i, 1);
#define FILL_K_TABLE(X, table, step)                   \
    if (X##_VEC == 1 && !X##_K_MAJOR && ITEM < TILE_K) \
        TABLE_OF_STEP(X, table, step)[ITEM] = X##_k(c, tile->k + (step) * TILE_K + ITEM);

// Starts the loads of a step. Past the last step it only keeps the count of copy groups in step.
#define STAGE_OF(step) (stages + (uint)(step) % STAGES * STAGE_BYTES)
#define LEFT_OF(step) ((Operand){STAGE_OF(step) + warpgroup * BLOCKS * PANEL_BYTES, STAGED_K_MAJOR(A)})
#define RIGHT_OF(step) ((Operand){STAGE_OF(step) + TILE_M * LINE_BYTES, STAGED_K_MAJOR(B)})
#define LOAD_STEP(step)                                                                               \
    if ((step) < steps) {                                                                             \
        local uchar *lines = STAGE_OF(step);                                                          \
        const int k = tile->k + (step) * TILE_K;                                                      \
        A_load(c, tile, a, a_slots, TABLE_OF_STEP(A, a_table, step), k, lines);                       \
        B_load(c, tile, b, b_slots, TABLE_OF_STEP(B, b_table, step), k, lines + TILE_M * LINE_BYTES); \
        FILL_K_TABLE(A, a_table, (step) + 1)                                                          \
        FILL_K_TABLE(B, b_table, (step) + 1)                                                          \
    }                                                                                                 \
    COMMIT_COPIES();

INLINE void mainloop(const Contraction *c, const Tile *tile, global const Element *a, global const Element *b,
                     local uchar *stages, local Tables *tables, Accumulator *acc) {
    local Position *a_table = tables->a, *b_table = tables->b;
    const int steps = (tile->k_end - tile->k + TILE_K - 1) / TILE_K;
    Position a_slots[A_SLOTS], b_slots[B_SLOTS];
    A_locate_slots(c, tile, a_slots);
    B_locate_slots(c, tile, b_slots);
    FILL_OUTER_TABLE(A, a_table)
    FILL_OUTER_TABLE(B, b_table)
    FILL_K_TABLE(A, a_table, 0)
    FILL_K_TABLE(B, b_table, 0)

    UNROLL for (int i = 0; i < BLOCKS * ACCUMULATORS; i++) acc[i] = 0;
    const int warpgroup = own_warpgroup();
    // The steps before 0 are the prologue, and only load: a second copy of that code would make the build a third
    // longer.
    int step = -AHEAD;
    _Pragma("nounroll") do {
        if (step >= 0) {
            WAIT_COPIES(AHEAD - 1);
            FENCE_ASYNC_PROXY();
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (MMA_IS_ASYNC && step >= 0) mma(LEFT_OF(step), RIGHT_OF(step), acc, BLOCKS, TILE_N, MMA_K);
        LOAD_STEP(step + AHEAD)
        if (!MMA_IS_ASYNC && step >= 0) mma(LEFT_OF(step), RIGHT_OF(step), acc, BLOCKS, TILE_N, MMA_K);
        MMA_WAIT(PENDING * BLOCKS);
    } while (++step < steps);
    MMA_WAIT(0);
    UNROLL for (int block = 0; block < BLOCKS; block++) mma_hold(acc + block * ACCUMULATORS, TILE_N);
    barrier(CLK_LOCAL_MEM_FENCE);
}
