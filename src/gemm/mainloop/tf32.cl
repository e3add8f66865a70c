// The main loop for float32 on tensor cores in which the work-group splits B on its way into local memory.
// Compile time: STAGES; B_VEC (4 or 1); B_K_MAJOR; and those of tf32_operands.h and the epilogue.

// Two warpgroups meet their barrier half a step apart, so that one multiplies while the other loads.
#define STAGGERED (MMA_IS_ASYNC && THREADS == 256)

#define TABLE_STEPS 4
#define TABLE_OF_STEP(step) (table + (uint)(step) % TABLE_STEPS * TILE_K)
#define FILL_TABLE(step) \
    if (HAS_TABLE && ITEM < TILE_K) TABLE_OF_STEP(step)[ITEM] = A_k(c, tile.k + (step) * TILE_K + ITEM);

#if B_K_MAJOR
#define B_LANES (TILE_K / B_VEC)
#define B_SLOTS (TILE_N * B_LANES / THREADS)
#define B_K_SLOTS 1
#define B_SLOT_AT(i) (ITEM / B_LANES + (i) * (THREADS / B_LANES))
#define B_K_AT(j) (ITEM % B_LANES * B_VEC)
#else
// A work-item gathers the four K indices of a 16-byte chunk.
#define B_LANES (THREADS / 8)
#define B_SLOTS (TILE_N / B_VEC / B_LANES)
#define B_K_SLOTS 4
#if B_VEC == 1
#define B_LANE (ITEM % B_LANES)
#define B_CHUNK (ITEM / B_LANES)
#else  // eight neighbours take two vectors of four chunks, and so store to different banks
#define B_LANE (ITEM % 2 + ITEM % (THREADS / 2) / 8 * 2)
#define B_CHUNK (ITEM / 2 % 4 + ITEM / (THREADS / 2) * 4)
#endif
#define B_SLOT_AT(i) ((B_LANE + (i) * B_LANES) * B_VEC)
#define B_K_AT(j) REORDERED(B_CHUNK * 4 + (j))
#endif
DEFINE_SLOTS(B)
DEFINE_FETCH(B, B_k(c, k), false)

#define STAGE_PARTS(N, value, line, kk)                                             \
    {                                                                               \
        const FLOATS(N) x = value, high = HIGH(N, x);                               \
        local uchar *to = lines + swizzled(line, 4 * (kk));                         \
        *(local FLOATS(N) *)to = high;                                              \
        if (IS_3X) *(local FLOATS(N) *)(to + PART_BYTES) = SECOND_OF_B(N, x, high); \
    }

INLINE void stage_b(B_Values v, local uchar *lines) {
    UNROLL for (int i = 0; i < B_SLOTS; i++) {
#if !B_K_MAJOR
        UNROLL for (int e = 0; e < B_VEC; e++)
            STAGE_PARTS(4, ((float4)(v[i][0][e], v[i][1][e], v[i][2][e], v[i][3][e])), B_SLOT_AT(i) + e, 4 * B_CHUNK)
#elif B_VEC == 4 && A_VEC < 4
        STAGE_PARTS(4, ((float4)(v[i][0][0], v[i][0][1], v[i][0][2], v[i][0][3])), B_SLOT_AT(i), B_K_AT(0))
#else
        UNROLL for (int e = 0; e < B_VEC; e++) STAGE_PARTS(1, v[i][0][e], B_SLOT_AT(i), REORDERED(B_K_AT(0) + e))
#endif
    }
}

INLINE void barrier_if(bool condition) {
#if STAGGERED
    PAIR_BARRIER_SYNC_IF(condition);
#else
    if (condition) barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

#define STORAGE_BYTES (STAGES * STAGE_BYTES > STAGING_FLOATS * 4 ? STAGES * STAGE_BYTES : STAGING_FLOATS * 4)
#define STAGE(step) (stages + (uint)(step) % STAGES * STAGE_BYTES)
#define FETCH_A(step)                                                                                       \
    A_fetch(c, &tile, AT(Element, a), a_slots, TABLE_OF_STEP(step), tile.k + (step) * TILE_K, a_values)
#define FETCH_B(step) B_fetch(c, &tile, AT(Element, b), b_slots, 0, tile.k + (step) * TILE_K, b_values)

KERNEL(THREADS) tf32_gemm(CONTRACTION_PARAMETERS) {
    local uchar storage[STORAGE_BYTES + SWIZZLE_BYTES] __attribute__((aligned(16)));
    local Position table[TABLE_STEPS * TILE_K] __attribute__((aligned(16)));
    local uint4 exchange[TF32_EXCHANGE];
    BEGIN_KERNEL();
    RETURN_IF_SET(skip);
    local uchar *stages = SWIZZLE_ALIGNED(storage);
    const Contraction *c = &contraction;
    const Tile tile = own_tile(c);
    const int steps = (tile.k_end - tile.k + TILE_K - 1) / TILE_K;
    const int late = STAGGERED ? own_warpgroup() : 0;
    Position a_slots[A_SLOTS];
    A_Values a_values = {{{0.0f}}};
    Fragments fragments = {{(uint4)0}};
    Position b_slots[B_SLOTS];
    B_Values b_values = {{{0.0f}}};
    B_locate_slots(c, &tile, b_slots);

    _Pragma("nounroll") for (int first = 0; first < 3; first++) FILL_TABLE(first)
    A_locate_slots(c, &tile, a_slots);
    if (HAS_TABLE) barrier(CLK_LOCAL_MEM_FENCE);

    float acc[ACCUMULATORS], step_acc[ACCUMULATORS];
    UNROLL for (int i = 0; i < ACCUMULATORS; i++) acc[i] = step_acc[i] = 0.0f;
    // Issuing the MMAs takes about as long as they run, so the next step's loads must be under way by then.
    // The steps before 0 only load: a second copy of that code would make the build a third longer.
    int step = STAGGERED ? -2 : -1;
    _Pragma("nounroll") do {
        if (step + late >= 0) {  // also keeps the assembler from putting the split off until after the barrier
            stage_b(b_values, STAGE(step + late));
            split_a(a_values, fragments);
        }
        FENCE_ASYNC_PROXY();  // before the loads, or it would wait for them
        if (step + 1 >= 0) FETCH_A(step + 1);
        if (step + late + 1 >= 0) FETCH_B(step + late + 1);
        if (step < 0) {
            if (STAGGERED) barrier_if(step + late == 0);
            continue;
        }
        if (!MMA_IS_ASYNC) FILL_TABLE(step + 3)
        barrier_if(!late);
        mma_tf32(fragments, STAGE(step), IS_3X ? step_acc : acc, TILE_N, TERMS, exchange);
        barrier_if(late);
        if (MMA_IS_ASYNC) FILL_TABLE(step + 3)  // while the last MMAs run
        MMA_WAIT(0);
        mma_hold(IS_3X ? step_acc : acc, TILE_N);
        ADD_STEP(acc, step_acc);
    } while (++step < steps);
    if (STAGGERED) barrier_if(!late);

    const Epilogue epilogue = EPILOGUE;
    barrier(CLK_LOCAL_MEM_FENCE);
    store_block(c, &tile, &epilogue, acc, AT(Element, a), AT(Element, b), (local float *)stages);
}
