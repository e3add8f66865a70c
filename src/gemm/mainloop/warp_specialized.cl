// The persistent, warp-specialized main loop for half and bfloat16. Each SM keeps one work-group. Two producer warps
// issue TMA loads, one for each operand, and run ahead into the next tile. Two consumer warpgroups cooperate on one
// tile, or in PING_PONG take a tile each, so that one's epilogue overlaps the other's MMAs.
// The operands' layouts are arguments, so one kernel for each tile serves every layer. Channels are rows.
// Compile time: THREADS, TILE_M, TILE_N, STAGES, and BLOCKS, of one warpgroup.
#define PING_PONG (TILE_M == 64 * BLOCKS)
#define STAGE_BYTES (TILE_M * LINE_BYTES)  // of A
#define OPERAND_BYTES (STAGES * (TILE_M + TILE_N) * LINE_BYTES)

#define TILE_STRIDE (get_group_id(0) < p->long_tiles ? p->tiles : (uint)get_num_groups(0) - p->long_tiles)

INLINE int steps_of(const Tile *tile) { return (uint)(tile->k_end - tile->k) / MMA_K; }

// The coordinates of a tile's box number `box`, but for its K.
#define LOCATE_BOX(x, number, tile_number, modes, box, at)                         \
    UNROLL for (int axis = 0; axis < TMA_RANK; axis++) at[axis] =                  \
        p->phases[phase].origins[number][axis] + tile.group * x.group_moves[axis]; \
    move_box(x.counts, x.moves, (tile_number) * x.boxes_in_tile + (box), modes, at)
#define LOCATE_A(box, at) LOCATE_BOX(p->a, 0, (uint)tile.row / TILE_M, A_MODES, box, at)
#define LOCATE_B(box, at) LOCATE_BOX(p->b, 1, (uint)tile.column / TILE_N, B_MODES, box, at)
#define MOVE_TO_STEP(x, step, at) move_box(p->phases[phase].k_counts, p->x.k_moves, step, K_MODES, at)

// B has a ring of its own, in which `lap` counts the steps. A box comes with the stage of its first tap.
#define A_LINES STAGE(pipeline)
#define B_LINES (pipeline.stages + STAGES * STAGE_BYTES + (int)quotient(lap, p->ring.taps) * p->ring.pitch)
#define TAP (lap - (int)quotient(lap, p->ring.taps) * (int)p->ring.taps.value)
#define A_IS_DUE true
#define B_IS_DUE (TAP == 0)
#define NEXT_STEP() advance(&pipeline), lap = lap + 1 == (int)p->ring.steps.value ? 0 : lap + 1

#if HAS_PRODUCER_WARPS
#define WAIT_FOR_TURN(warpgroup) PAIR_BARRIER_SYNC(1 + warpgroup)
#define PASS_TURN(warpgroup) PAIR_BARRIER_ARRIVE(2 - warpgroup)
#define COPY_IN_CONSUMER(X, x)

// Each lane loads one box. With small K, a stage may already hold this weight tile, and then the load is skipped: all
// SMs would queue for it at one slice of L2. Lane i remembers what stage i holds.
#define DEFINE_PRODUCER(X, x, SKIPS_HELD)                                                                 \
    INLINE void produce_##x(const Contraction *c, const TmaArgument *p, global const uchar *descriptor,   \
                            Pipeline pipeline) {                                                          \
        int held_row = -1, held_k = 0, lap = 0, phase;                                                    \
        FOR_EACH_TILE(n, p->tiles, TILE_STRIDE) {                                                         \
            const Tile tile = phased_tile(c, p, n, &phase);                                               \
            const int row = (tile.group * (int)p->phase_count.value + phase) * c->rows.count + tile.row;  \
            int outer[TMA_RANK];                                                                          \
            LOCATE_##X(LANE, outer);                                                                      \
            _Pragma("nounroll") for (uint k = tile.k; k < tile.k_end; k += MMA_K) {                       \
                const bool is_own = SKIPS_HELD && LANE == pipeline.stage;                                 \
                const bool is_held = SKIPS_HELD && in_any_lane(is_own && held_row == row && held_k == k); \
                const int boxes = is_held || !X##_IS_DUE ? 0 : p->x.boxes_in_tile;                        \
                if (is_own) held_row = row, held_k = k;                                                   \
                int at[TMA_RANK] = {outer[0], outer[1], outer[2], outer[3], outer[4]};                    \
                MOVE_TO_STEP(x, k / MMA_K, at);                                                           \
                WAIT_EMPTY(pipeline);                                                                     \
                local ulong *full = pipeline.full + pipeline.stage;                                       \
                if (LANE == 0) MBARRIER_ARRIVE_EXPECTING(full, boxes * p->x.map.box_bytes);               \
                if (LANE < boxes) tma_load_box(descriptor, at, X##_LINES + LANE * PANEL_BYTES, full);     \
                SYNC_WARP();                                                                              \
                NEXT_STEP();                                                                              \
            }                                                                                             \
        }                                                                                                 \
    }
DEFINE_PRODUCER(A, a, !INDEX_64)
DEFINE_PRODUCER(B, b, false)
#else
#define WAIT_FOR_TURN(warpgroup)
#define PASS_TURN(warpgroup)
#define COPY_IN_CONSUMER(X, x)                                                       \
    for (int box = 0, at[TMA_RANK]; box < p->x.boxes_in_tile && X##_IS_DUE; box++) { \
        LOCATE_##X(box, at);                                                         \
        MOVE_TO_STEP(x, tile.k / MMA_K + step, at);                                  \
        copy_box(&p->x.map, x, at, X##_LINES + box * PANEL_BYTES);                   \
    }
#endif

INLINE void consume(const Contraction *c, const TmaArgument *p, global const uchar *a, global const uchar *b,
                    const Epilogue *epilogue, Pipeline pipeline, int warpgroup, local int *table,
                    local uchar *staging) {
    const int row = PING_PONG ? 0 : warpgroup * BLOCKS * 64;
    int turn = 0, lap = 0, phase;
    FOR_EACH_TILE(n, p->tiles, TILE_STRIDE) {
        const Tile tile = phased_tile(c, p, n, &phase);
        const int steps = steps_of(&tile);
        if (PING_PONG && HAS_PRODUCER_WARPS && turn++ % 2 != warpgroup) {
            advance_by(&pipeline, steps);
            index_t later = lap + steps;
            lap = divmod(&later, p->ring.steps);
            continue;
        }
        fill_column_table(p, &tile, warpgroup, table);
        OldValues old;
        if (epilogue->beta != 0.0f) fetch_old(c, &tile, epilogue, &old, tile.row + row, warpgroup, table);
        Accumulator acc[BLOCKS * ACCUMULATORS];
    UNROLL for (int i = 0; i < BLOCKS * ACCUMULATORS; i++) acc[i] = 0;
        if (PING_PONG && turn > 1) WAIT_FOR_TURN(warpgroup);
        uint step = 0, previous = 0;
        _Pragma("nounroll") do {
            COPY_IN_CONSUMER(A, a)
            COPY_IN_CONSUMER(B, b)
            WAIT_FULL(pipeline);
            const Operand left = {A_LINES + row * LINE_BYTES, p->a.is_k_major};
            const Operand right = {B_LINES + p->ring.first + TAP * p->ring.shift, p->b.is_k_major};
            mma(left, right, acc, BLOCKS, TILE_N, (int)p->step_k);
            MMA_WAIT(BLOCKS);
            if (LANE == 0 && step > 0) MBARRIER_ARRIVE(pipeline.empty + previous);
            previous = pipeline.stage;
            NEXT_STEP();
        } while (++step < steps);
        if (PING_PONG && n + TILE_STRIDE < p->tiles) PASS_TURN(warpgroup);
        MMA_WAIT(0);
        if (LANE == 0) MBARRIER_ARRIVE(pipeline.empty + previous);
        UNROLL for (int block = 0; block < BLOCKS; block++) mma_hold(acc + block * ACCUMULATORS, TILE_N);
        AS_FLOATS(sums, acc, BLOCKS * ACCUMULATORS);
        const int used_columns = p->b.boxes_in_tile == 1 ? p->columns.columns : 64 * p->b.boxes_in_tile;
        store_in_chunks(c, &tile, epilogue, sums, &old, tile.row + row, used_columns, warpgroup, table, staging);
    }
}

KERNEL(THREADS) warp_specialized_gemm(TmaArgument argument, BUFFER_OFFSET(descriptors), CONTRACTION_PARAMETERS) {
    // The staging buffers come last, since an MMA on part of a panel reads past the last stage.
    local uchar storage[OPERAND_BYTES + 2 * STAGING_BYTES + SWIZZLE_BYTES] __attribute__((aligned(16)));
    local ulong mbarriers[2][STAGES];
    local int tables[2][TABLE_LENGTH];
    BEGIN_KERNEL();
    RETURN_IF_SET(skip);
    contraction.store_width = argument.columns.store_width;
    const Contraction *c = &contraction;
    const TmaArgument *p = &argument;
    const Epilogue epilogue = EPILOGUE;
    const Pipeline pipeline = {SWIZZLE_ALIGNED(storage), mbarriers[0], mbarriers[1], 0, 0};
    local uchar *staging = pipeline.stages + OPERAND_BYTES;
    const uint warp = warp_uniform(ITEM / WARP_SIZE), warpgroup = warp / 4;
    // The part of a step's K that no box reaches stays zero for good.
    _Pragma("nounroll") for (int i = ITEM; p->step_k < MMA_K && i < OPERAND_BYTES / 16; i += THREADS)
        ((local uint4 *)pipeline.stages)[i] = 0;
#if HAS_PRODUCER_WARPS
    init_pipeline(&pipeline, 2, PING_PONG ? 4 : 8);
    if (warpgroup == 2) {
        GIVE_UP_REGISTERS(24);
        global uchar *descriptor = AT(uchar, descriptors) + (2 * get_group_id(0) + warp % 2) * DESCRIPTOR_BYTES;
        local uint *draft = (local uint *)(staging + warp % 2 * DESCRIPTOR_BYTES);
        if (warp == 8) tma_describe(&p->a.map, AT(uchar, a), draft, descriptor), produce_a(c, p, descriptor, pipeline);
        if (warp == 9) tma_describe(&p->b.map, AT(uchar, b), draft, descriptor), produce_b(c, p, descriptor, pipeline);
        return;
    }
    TAKE_REGISTERS(240);
#else
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    consume(c, p, AT(uchar, a), AT(uchar, b), &epilogue, pipeline, warpgroup, tables[warpgroup],
            staging + warpgroup * STAGING_BYTES);
}
