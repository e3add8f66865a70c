// The multistage loop for large tiles, where MMAs go through registers. So few warps fit that each must hide its own
// waits: it loads its fragments a slice ahead, also across the barrier, and issues its copies between the MMAs. Every
// other instruction takes a cycle from the MMAs, so the positions along K come from a table. On multistage_loads.h.

// The table has two halves. Each work-item fills one entry of a half, which then serves BATCH_STEPS steps.
#define K_UNIT (A_K_MAJOR && B_K_MAJOR ? (A_VEC < B_VEC ? A_VEC : B_VEC) : 1)
#define STEP_ENTRIES (TILE_K / K_UNIT)
#define BATCH_STEPS (THREADS / STEP_ENTRIES)
typedef struct {
    // The coordinates, and the limit less those. Past the end of K the second is the first's complement: then no
    // sum and difference can both have the lowest guard bit.
    uint2 windows[2 * THREADS];
    index_t A_offsets[2 * THREADS], B_offsets[2 * THREADS];
} Tables;

// With no padding there is no field, so bit 0 stands in as that of an axis of length 1.
#define GUARD_BITS(c) max((c)->guard_bits, 1u)
#define IS_PRESENT(X, c, slot, window)                                                                      \
    (X##_WINDOWED ? (~((window.x + slot.coordinates) & (window.y - slot.coordinates)) & GUARD_BITS(c)) == 0 \
                  : window.x != ~window.y)

INLINE void fill_tables(const Contraction *c, const Tile *tile, local Tables *tables, uint batch) {
    const int k = tile->k + (batch * THREADS + ITEM) * K_UNIT, own = batch % 2 * THREADS + ITEM;
    const Located at = locate(&c->k, k, K_MODES);
    const uint stand_in = c->guard_bits == 0, coordinates = at.coordinates + stand_in;
    tables->A_offsets[own] = at.first, tables->B_offsets[own] = at.second;
    tables->windows[own] =
        (uint2)(coordinates, k < tile->k_end ? c->coordinate_limit + 2 * stand_in - coordinates : ~coordinates);
}

#define ENTRY(X, type, array, j) \
    ((local const type *)pinned_address(tables->array + K_AT(X, 0) / K_UNIT))[first_entry + (j) * LINES(X)]
#define READ_ENTRIES(X)                                     \
    uint2 X##_windows[K_SLOTS(X)];                          \
    index_t X##_offsets[K_SLOTS(X)];                        \
    UNROLL for (int j = 0; j < K_SLOTS(X); j++) {           \
        X##_windows[j] = ENTRY(X, uint2, windows, j);       \
        X##_offsets[j] = ENTRY(X, index_t, X##_offsets, j); \
    }
#define COPY_VECTORS(X, operand, slots, first_line)                                                             \
    UNROLL for (int j = 0; j < K_SLOTS(X); j++) UNROLL for (int i = 0; i < X##_SLOTS; i++)                      \
        copy_async(pinned_address(stages + OWN_BYTE(X)) + stage + first_line * LINE_BYTES + SLOT_BYTE(X, i, j), \
                   operand + (X##_offsets[j] + slots[i].offset), IS_PRESENT(X, c, slots[i], X##_windows[j]),    \
                   2 * X##_VEC, X##_IS_REUSED);

// Past the last step it only writes zeros.
INLINE void copy_step(const Contraction *c, global const Element *a, global const Element *b, const Position *a_slots,
                      const Position *b_slots, local uchar *stages, uint stage, local const Tables *tables, uint step) {
    const uint first_entry = step % (2 * BATCH_STEPS) * STEP_ENTRIES;
    READ_ENTRIES(A)
    READ_ENTRIES(B)
    COPY_VECTORS(A, a, a_slots, 0)
    COPY_VECTORS(B, b, b_slots, TILE_M)
}

INLINE void mainloop(const Contraction *c, const Tile *tile, global const Element *a, global const Element *b,
                     local uchar *stages, local Tables *tables, Accumulator *acc) {
    _Pragma("nounroll") for (uint batch = 0; batch < 2; batch++) fill_tables(c, tile, tables, batch);
    Position a_slots[A_SLOTS], b_slots[B_SLOTS];
    A_locate_slots(c, tile, a_slots);
    B_locate_slots(c, tile, b_slots);
    barrier(CLK_LOCAL_MEM_FENCE);
    _Pragma("nounroll") for (uint step = 0; step < AHEAD; step++) {
        copy_step(c, a, b, a_slots, b_slots, stages, step * STAGE_BYTES, tables, step);
        COMMIT_COPIES();
    }
    UNROLL for (int i = 0; i < BLOCKS * ACCUMULATORS; i++) acc[i] = 0;
    const Operand left = {stages + own_warpgroup() * BLOCKS * PANEL_BYTES, A_K_MAJOR};
    const Operand right = {stages + TILE_M * LINE_BYTES, B_K_MAJOR};
    WAIT_COPIES(AHEAD - 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    Slice slices[2];
    load_slice(slices, left, right, 0, 0, BLOCKS, TILE_N);

    // `step` is the one being copied, and the stages count bytes.
    const uint end = (uint)(tile->k_end - tile->k + TILE_K - 1) / TILE_K + AHEAD;
    uint step = AHEAD, read_stage = 0, written_stage = AHEAD * STAGE_BYTES;
    // With a test in a single loop, the assembler would predicate the filling and issue it in every step.
    _Pragma("nounroll") do {
        const uint next_batch = step / BATCH_STEPS + 1, batch_end = min(next_batch * BATCH_STEPS, end);
        if (next_batch > 1) fill_tables(c, tile, tables, next_batch);
        _Pragma("nounroll") do {
            UNROLL for (int i = 0; i < 4; i++) {
                if (i == 3) {
                    COMMIT_COPIES();
                    WAIT_COPIES(AHEAD - 1);
                    barrier(CLK_LOCAL_MEM_FENCE);
                    written_stage = read_stage;
                    read_stage = read_stage == (STAGES - 1) * STAGE_BYTES ? 0 : read_stage + STAGE_BYTES;
                }
                load_slice(slices + (i + 1) % 2, left, right, read_stage, (i + 1) % 4 * SLICE_K, BLOCKS, TILE_N);
                if (i == 0) copy_step(c, a, b, a_slots, b_slots, stages, written_stage, tables, step);
                mma_slice(slices + i % 2, acc, BLOCKS, TILE_N);
            }
        } while (++step < batch_end);
    } while (step < end);
    WAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);
}
