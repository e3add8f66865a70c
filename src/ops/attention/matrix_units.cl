// Attention on matrix units. Each consumer warpgroup has 64 rows. The scores stay in its registers, and become the A
// operand of the second GEMMs. With DEFERS those run a step late, beside the next step's softmax, and the warpgroups
// take turns to issue their GEMMs.
// Compile time: HEAD_K and VALUE_K (the head sizes, padded for the first GEMMs); CONSUMER_REGISTERS,
// PRODUCER_REGISTERS.
#define CONSUMERS (TILE_M / 64)
#define OUT_ACCUMULATORS(x) (WRITES(x) ? SLICE(x) / 2 : 1)

typedef struct {
    float head[OUT_ACCUMULATORS(0)], value[OUT_ACCUMULATORS(1)];
    uint weights[2][TILE_N / 4];  // of each output's next GEMM
    Query queries[OWN_ROWS];
    uint stage;  // which that GEMM reads
} Registers;

#define ACC(registers, x) ((x) == 0 ? (registers)->head : (registers)->value)
#define EACH_OUT(x) UNROLL for (int x = 0; x < 2; x++) if (WRITES(x))
// The widest instructions that cover a slice.
#define PIECE(rest) ((rest) >= 256 ? 256 : (rest) >= 128 ? 128 : (rest) >= 64 ? 64 : 32)
#define EACH_PIECE(x, at, n) \
    UNROLL for (int at = 0, n = PIECE(SLICE(x)); at < SLICE(x); at += n, n = PIECE(SLICE(x) - at))

#if USES_TMA
#define WAIT_FOR_TURN(warpgroup) PAIR_BARRIER_SYNC(1 + warpgroup)
#define PASS_TURN(warpgroup) PAIR_BARRIER_ARRIVE(warpgroup == CONSUMERS - 1 ? 1 : 2 + warpgroup)
#else
#define WAIT_FOR_TURN(warpgroup)
#define PASS_TURN(warpgroup)
#endif

INLINE void issue_outputs(Block b, const Buffers *buffers, Registers *own) {
    local const uchar *stage = buffers->streamed.stages + own->stage * STAGE_BYTES;
    MMA_BEGIN();
    EACH_OUT(x)
        EACH_PIECE(x, at, n) {
            const int panel = (b.tile->slice * SLICE(x) - FIRST_LOADED(x, b.tile) + at) / 64;
            mma_from_registers(ACC(own, x) + at / 2, n, own->weights[x],
                               LINES_OF(x, stage, TILE_N) + panel * TILE_N * LINE_BYTES, TILE_N,
                               (local uint *)b.exchange);
        }
    MMA_COMMIT();
}

INLINE void hold_outputs(Registers *own) {
    EACH_OUT(x)
        EACH_PIECE(x, at, n) mma_hold(ACC(own, x) + at / 2, n);
}

INLINE void await_outputs(const Buffers *buffers, Registers *own) {
    MMA_WAIT(0);
    hold_outputs(own);
    release(buffers->streamed.empty + own->stage, true);
}

// Makes a step's weights. `overlaps` runs the last step's second GEMMs meanwhile.
INLINE void score(Block b, Step step, int number, Buffers *buffers, Registers *own, int warpgroup,
                  const bool overlaps) {
    float scores[TILE_N / 2], gradients[TILE_N / 2], rescale[OWN_ROWS];
    acquire_step(b.c, b.tile, buffers, number);
    WAIT_FOR_TURN(warpgroup);
    MMA_BEGIN();
    UNROLL for (int x = 0; x < RESIDENTS; x++)
        mma_from_local(x == 0 ? scores : gradients, TILE_N, LINES_OF(x, buffers->resident, TILE_M) + warpgroup * PANEL_BYTES,
                       TILE_M, LINES_OF(x, STAGE(buffers->streamed), TILE_N), x == 0 ? HEAD_K : VALUE_K, (local uint *)b.exchange);
    MMA_COMMIT();
    if (overlaps) issue_outputs(b, buffers, own);
    PASS_TURN(warpgroup);
    if (overlaps) MMA_WAIT(1);
    else MMA_WAIT(0);
    UNROLL for (int x = 0; x < RESIDENTS; x++) mma_hold(x == 0 ? scores : gradients, TILE_N);
    release(buffers->resident_empty, number == b.tile->steps - 1);

    weigh(b, step, own->queries, STATISTICS_OF(buffers, buffers->streamed.stage), scores, gradients, OWN_COLUMNS(TILE_N), rescale);
    if (overlaps) {
        EACH_OUT(x) mma_hold(x == 0 ? gradients : scores, TILE_N);
        await_outputs(buffers, own);
        EACH_OUT(x) mma_hold(x == 0 ? gradients : scores, TILE_N);
    }
    if (!IS_BACKWARD && (overlaps || !DEFERS)) EACH_SCORE(r, j, OWN_COLUMNS(VALUE_SLICE)) own->value[SCORE(r, j)] *= rescale[r];
    EACH_OUT(x) to_operand(own->weights[x], x == 0 ? gradients : scores, TILE_N, (local uint *)b.exchange);
    hold_outputs(own);
    own->stage = buffers->streamed.stage;
    advance(&buffers->streamed);
}

// Returns whether all that it stored was finite.
INLINE bool store_outputs(Block b, Registers *own) {
    float factors[2][OWN_ROWS], probe = 0.0f;
    finish_rows(b, own->queries, factors);
    EACH_OUT(x) EACH_ROW(r) {
        const int row = b.row + pinned(ROW_AT(r)), first = b.tile->slice * SLICE(x) + COLUMN_AT(0);
        const int columns = row < b.c->shape->rows ? b.c->shape->sizes[x] - first : 0;
        global Element *to = OUT_ROW(b.c, b.tile, x, row) + first;
        UNROLL for (int j = 0; j < OWN_COLUMNS(SLICE(x)); j += 2) {
            const float2 pair = (float2)(ACC(own, x)[SCORE(r, j)], ACC(own, x)[SCORE(r, j + 1)]) * factors[x][r];
            if (COLUMN_AT(j) - COLUMN_AT(0) >= columns) continue;
            STORE(DATA, 2, pair, to + (COLUMN_AT(j) - COLUMN_AT(0)));
            probe += (pair.x + pair.y) * 0.0f;
        }
    }
    return probe == 0.0f;
}

KERNEL(THREADS) attention_mma(ATTENTION_PARAMETERS, BUFFER_OFFSET(leaked), BUFFER_OFFSET(descriptors)) {
    local uchar storage[RESIDENT_BYTES + STAGES * STAGE_BYTES + SWIZZLE_BYTES] __attribute__((aligned(16)));
    local float statistics[STAGES * STEP_STATISTICS] __attribute__((aligned(16))), exchange[CHAIN_EXCHANGE(TILE_N)];
    local ulong mbarriers[2][STAGES + 1];
    local uint drafts[2][DESCRIPTOR_BYTES / 4] __attribute__((aligned(DESCRIPTOR_BYTES)));
    BEGIN_KERNEL();
    const Context context = CONTEXT;
    local uchar *resident = SWIZZLE_ALIGNED(storage);
    Buffers buffers = {{resident + RESIDENT_BYTES, mbarriers[0], mbarriers[1], 0, 0}, resident, mbarriers[0] + STAGES,
                       mbarriers[1] + STAGES, statistics, 0, {0, 0}};
    const int warpgroup = own_warpgroup();
    if (ITEM == 0 && leaked_buffer) AT(int, leaked)[get_group_id(0)] = 0;
    barrier(CLK_GLOBAL_MEM_FENCE);
#if USES_TMA
    if (ITEM == 0) {
        MBARRIER_INIT(buffers.resident_full, 1);
        MBARRIER_INIT(buffers.resident_empty, 4 * CONSUMERS);
    }
    init_pipeline(&buffers.streamed, STAGE_PRODUCERS, 4 * CONSUMERS);
    if (warpgroup == CONSUMERS) {
        GIVE_UP_REGISTERS(PRODUCER_REGISTERS);
        const int warp = warp_uniform(WARP);
        produce(&context, &buffers, warp, drafts[warp % 2], AT(uchar, descriptors) + (4 * get_group_id(0) + 2 * (warp % 2)) * DESCRIPTOR_BYTES);
        return;
    }
    TAKE_REGISTERS(CONSUMER_REGISTERS);
    if (warpgroup == CONSUMERS - 1) PASS_TURN(warpgroup);
#endif
    FOR_EACH_ROW_TILE(&shape, tile) {
        const Block b = {&context, &tile, tile.row + 64 * warpgroup, 64, exchange};
        Registers own;
        begin_rows(b, own.queries);
        EACH_OUT(x) UNROLL for (int i = 0; i < SLICE(x) / 2; i++) ACC(&own, x)[i] = 0.0f;
        if (tile.steps > 0) {
            Step step = first_step(&shape, &tile);
            acquire_tile(&context, &tile, &buffers);
#if DEFERS
            score(b, step, 0, &buffers, &own, warpgroup, false);
            _Pragma("nounroll") for (int number = 1; number < tile.steps; number++)
                score(b, step = next_step(&tile, step), number, &buffers, &own, warpgroup, true);
            issue_outputs(b, &buffers, &own);
            await_outputs(&buffers, &own);
#else
            _Pragma("nounroll") for (int number = 0; number < tile.steps; number++, step = next_step(&tile, step)) {
                score(b, step, number, &buffers, &own, warpgroup, false);
                issue_outputs(b, &buffers, &own);
                await_outputs(&buffers, &own);
            }
#endif
            buffers.tiles++;
        }
        if (!store_outputs(b, &own) && leaked_buffer) AT(int, leaked)[get_group_id(0)] = 1;
    }
}
