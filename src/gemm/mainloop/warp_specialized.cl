// The persistent, warp-specialized main loop for half and bfloat16. Each SM keeps one work-group. Two producer warps
// issue TMA loads, one for each operand, and run ahead into the next tile. Two consumer warpgroups cooperate on one
// tile, or in PING_PONG take a tile each, so that one's epilogue overlaps the other's MMAs.
// The operands' layouts are arguments, so one kernel for each tile serves every layer. Channels are rows.
// Compile time: THREADS, TILE_M, TILE_N, STAGES, and BLOCKS, of one warpgroup. IN_HALVES, if defined, comes with
// A_K_MAJOR and B_K_MAJOR.
#define PING_PONG (TILE_M == 64 * BLOCKS)
#define STAGE_BYTES (TILE_M * LINE_BYTES)  // of A
#define OPERAND_BYTES (STAGES * (TILE_M + TILE_N) * LINE_BYTES)

#if BLOCKS * TILE_N > 256
#define PRODUCER_REGISTERS 24
#define CONSUMER_REGISTERS 240
#else
#define PRODUCER_REGISTERS 40
#define CONSUMER_REGISTERS 232
#endif

#define TILE_STRIDE (get_group_id(0) < p->long_tiles ? p->tiles : (uint)get_num_groups(0) - p->long_tiles)

INLINE int steps_of(const Tile *tile) { return (uint)(tile->k_end - tile->k) / MMA_K; }

// The coordinates of a tile's box number `box`, but for its K.
#define LOCATE_BOX(x, number, tile_number, modes, box, at)                         \
    UNROLL for (int axis = 0; axis < TMA_RANK; axis++) at[axis] =                  \
        p->phases[phase].origins[number][axis] + tile.group * x.group_moves[axis]; \
    move_box(x.counts, x.moves, (tile_number) * x.boxes_in_tile + (box), modes, at)
#define LOCATE_A(box, at)                                           \
    LOCATE_BOX(p->a, 0, (uint)tile.row / TILE_M, A_MODES, box, at); \
    if (p->a.is_k_major) at[1] = min(at[1], p->last_row);           \
    else at[0] = min(at[0], p->last_row)
#define LOCATE_B(box, at) LOCATE_BOX(p->b, 1, (uint)tile.column / TILE_N, B_MODES, box, at)
#define MOVE_TO_STEP(x, step, at) move_box(p->phases[phase].k_counts, p->x.k_moves, step, K_MODES, at)

// Where a step's operands lie. B has a ring of its own, in which `lap` counts the steps. A box comes with the stage of
// its first tap.
typedef struct {
    Pipeline pipeline;
    index_t lap;
} Place;

INLINE Place later(const TmaArgument *p, Place place, uint steps) {
    advance_by(&place.pipeline, steps);
    index_t laps = place.lap + steps;
    place.lap = divmod(&laps, p->ring.steps);
    return place;
}

#define BOX(place) (int)quotient((place).lap, p->ring.taps)
#define TAP(place) (int)((place).lap - BOX(place) * (int)p->ring.taps.value)
#define B_RING(place) ((place).pipeline.stages + STAGES * STAGE_BYTES)
#define A_LINES(place) STAGE((place).pipeline)
#define B_LINES(place) (B_RING(place) + BOX(place) * p->ring.pitch)
#define A_IS_DUE(place) true
#define B_IS_DUE(place) (TAP(place) == 0)

#if HAS_PRODUCER_WARPS
#define WAIT_FOR_TURN(warpgroup) PAIR_BARRIER_SYNC(1 + warpgroup)
#define COPY_IN_CONSUMER(X, x)

// A warp that runs alone pays each instruction's latency. So the lanes work out several steps at once, a box each, and
// then only take their turns. With small K, a stage may already hold this weight tile, and then the load is skipped: all
// SMs would queue for it at one slice of L2.
#define MOST_BOXES 4
#define BATCH (WARP_SIZE / MOST_BOXES)
#define DEFINE_PRODUCER(X, x, SKIPS_HELD)                                                                              \
    INLINE void produce_##x(const Contraction *c, const TmaArgument *p, global const uchar *descriptor, Place place) { \
        const int own_step = LANE / MOST_BOXES, own_box = LANE % MOST_BOXES;                                           \
        int held_row = -1, held_k = 0, held_steps = 0, phase;                                                          \
        FOR_EACH_TILE(n, p->tiles, TILE_STRIDE) {                                                                      \
            const Tile tile = phased_tile(c, p, n, &phase);                                                            \
            const int row = (tile.group * (int)p->phase_count.value + phase) * c->rows.count + tile.row;               \
            const int steps = steps_of(&tile);                                                                         \
            if (row != held_row || tile.k != held_k || steps > STAGES || !(DIVISORS >> steps & 1)) held_steps = 0;     \
            int outer[TMA_RANK];                                                                                       \
            LOCATE_##X(own_box, outer);                                                                                \
            _Pragma("nounroll") for (int step = 0; step < steps; step += BATCH) {                                      \
                int at[TMA_RANK] = {outer[0], outer[1], outer[2], outer[3], outer[4]};                                 \
                MOVE_TO_STEP(x, (uint)tile.k / MMA_K + step + own_step, at);                                           \
                const Place own = later(p, place, own_step);                                                           \
                const bool is_held = SKIPS_HELD && held_steps > 0 && held_steps + own_step >= STAGES;                  \
                const int boxes = is_held || !X##_IS_DUE(own) ? 0 : p->x.boxes_in_tile,                                \
                          count = min(steps - step, BATCH);                                                            \
                const uint bytes = boxes * p->x.map.box_bytes;                                                         \
                local uchar *lines = X##_LINES(own) + own_box * PANEL_BYTES;                                           \
                const int loads_at = own_box < boxes ? own_step : -1, arrives_at = own_box == 0 ? own_step : -1;       \
                Pipeline pipeline = place.pipeline;                                                                    \
                _Pragma("nounroll") for (int turn = 0; turn < count; turn++, advance(&pipeline)) {                     \
                    WAIT_EMPTY(pipeline);                                                                              \
                    local ulong *full = pipeline.full + pipeline.stage;                                                \
                    if (turn == arrives_at) MBARRIER_ARRIVE_EXPECTING(full, bytes);                                    \
                    if (turn == loads_at) tma_load_box(descriptor, at, lines, full);                                   \
                    SYNC_WARP();                                                                                       \
                }                                                                                                      \
                place = later(p, place, count);                                                                        \
            }                                                                                                          \
            held_row = row, held_k = tile.k, held_steps = min(held_steps + steps, STAGES);                             \
        }                                                                                                              \
    }
// Bit i is set if i divides STAGES.
#define DIVISORS (1 << 1 | !(STAGES % 2) << 2 | !(STAGES % 3) << 3 | !(STAGES % 4) << 4 | 1 << STAGES)
DEFINE_PRODUCER(A, a, !INDEX_64)
DEFINE_PRODUCER(B, b, false)
#else
#define WAIT_FOR_TURN(warpgroup)
#define COPY_IN_CONSUMER(X, x)                                                              \
    for (int box = 0, at[TMA_RANK]; box < p->x.boxes_in_tile && X##_IS_DUE(place); box++) { \
        LOCATE_##X(box, at);                                                                \
        MOVE_TO_STEP(x, tile.k / MMA_K + step, at);                                         \
        copy_box(&p->x.map, x, at, X##_LINES(place) + box * PANEL_BYTES);                   \
    }
#endif

// The plain form of mma_steps. In halves it takes each step from zero, since the tensor cores truncate their sums; the
// other consumer's MMAs run while this one adds.
#define STEPS_IN_PTX (HAS_PRODUCER_WARPS && !IN_HALVES)
#if !STEPS_IN_PTX
INLINE void take_steps(const Steps *s, Accumulator *acc, const TmaArgument *p, const Tile tile, int phase,
                       global const uchar *a, global const uchar *b, Place place) {
#if IN_HALVES
    float step_acc[ACCUMULATORS] = {0.0f};
#endif
    _Pragma("nounroll") for (int step = 0; step < s->count; step++, place = later(p, place, 1)) {
        COPY_IN_CONSUMER(A, a)
        COPY_IN_CONSUMER(B, b)
        WAIT_FULL(place.pipeline);
        Operand left = s->a, right = s->b;
        left.panels += place.pipeline.stage * STAGE_BYTES;
#if IN_HALVES
        right.panels += place.pipeline.stage * TILE_N * LINE_BYTES;
        mma_in_halves((Operand){left.panels, A_K_MAJOR}, (Operand){right.panels, B_K_MAJOR}, step_acc, TILE_N);
        MMA_WAIT(0);
        mma_hold(step_acc, TILE_N);
        if (LANE == 0 && step < s->count - 1) MBARRIER_ARRIVE(place.pipeline.empty + place.pipeline.stage);
        UNROLL for (int i = 0; i < ACCUMULATORS; i++) acc[i] += step_acc[i];
#else
        right.panels += BOX(place) * s->pitch + TAP(place) * s->shift;
        mma(left, right, acc, BLOCKS, TILE_N, s->depth);
#endif
    }
}
#endif

INLINE void consume(const Contraction *c, const TmaArgument *p, global const uchar *a, global const uchar *b,
                    const Epilogue *epilogue, Place place, int warpgroup, local int *table, local uchar *staging) {
    const int row = PING_PONG ? 0 : warpgroup * BLOCKS * 64;
    const int used_columns = p->b.boxes_in_tile == 1 ? p->columns.columns : 64 * p->b.boxes_in_tile;
    int turn = 0, phase;
    FOR_EACH_TILE(n, p->tiles, TILE_STRIDE) {
        const Tile tile = phased_tile(c, p, n, &phase);
        const int steps = steps_of(&tile);
        if (PING_PONG && HAS_PRODUCER_WARPS && turn++ % 2 != warpgroup) {
            place = later(p, place, steps);
            continue;
        }
        fill_column_table(p, &tile, phase, warpgroup, table);
        OldValues old;
        if (epilogue->beta != 0.0f) fetch_old(c, p, &tile, epilogue, &old, tile.row + row, warpgroup, table);
        Accumulator acc[BLOCKS * ACCUMULATORS];
    UNROLL for (int i = 0; i < BLOCKS * ACCUMULATORS; i++) acc[i] = 0;
        if (PING_PONG && turn > 1) WAIT_FOR_TURN(warpgroup);
        const Steps all = {
            .a = {place.pipeline.stages + row * LINE_BYTES, p->a.is_k_major},
            .b = {B_RING(place) + p->ring.first, p->b.is_k_major, p->ring.overlap},
            .count = steps, .depth = p->depth, .columns = used_columns,
            .mbarriers = place.pipeline.full, .stage = place.pipeline.stage, .phase = place.pipeline.phase,
            .box = BOX(place), .boxes = p->ring_boxes, .pitch = p->ring.pitch, .taps = p->ring.taps.value, .shift = p->ring.shift,
            .passes_turn = PING_PONG && n + TILE_STRIDE < p->tiles, .turn = 2 - warpgroup,
        };
#if STEPS_IN_PTX
        mma_steps(&all, acc);
#else
        take_steps(&all, acc, p, tile, phase, a, b, place);
#endif
        place = later(p, place, steps);
        MMA_WAIT(0);
        if (LANE == 0) MBARRIER_ARRIVE(place.pipeline.empty + (place.pipeline.stage == 0 ? STAGES : place.pipeline.stage) - 1);
        UNROLL for (int block = 0; block < BLOCKS; block++) mma_hold(acc + block * ACCUMULATORS, TILE_N);
        AS_FLOATS(sums, acc, BLOCKS * ACCUMULATORS);
        store_in_chunks(c, p, &tile, epilogue, sums, &old, tile.row + row, used_columns, warpgroup, table, staging);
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
    const Place start = {pipeline, 0};
    local uchar *staging = pipeline.stages + OPERAND_BYTES;
    const uint warp = warp_uniform(ITEM / WARP_SIZE), warpgroup = warp / 4;
    // The part of a step's K that no box reaches stays zero for good.
    _Pragma("nounroll") for (int i = ITEM; p->has_gaps && i < OPERAND_BYTES / 16; i += THREADS)
        ((local uint4 *)pipeline.stages)[i] = 0;
#if HAS_PRODUCER_WARPS
    init_pipeline(&pipeline, 2, PING_PONG ? 4 : 8);
    if (warpgroup == 2) {
        GIVE_UP_REGISTERS(PRODUCER_REGISTERS);
        global uchar *descriptor = AT(uchar, descriptors) + (2 * get_group_id(0) + warp % 2) * DESCRIPTOR_BYTES;
        local uint *draft = (local uint *)(staging + warp % 2 * DESCRIPTOR_BYTES);
        if (warp == 8) tma_describe(&p->a.map, AT(uchar, a), draft, descriptor), produce_a(c, p, descriptor, start);
        if (warp == 9) tma_describe(&p->b.map, AT(uchar, b), draft, descriptor), produce_b(c, p, descriptor, start);
        return;
    }
    TAKE_REGISTERS(CONSUMER_REGISTERS);
#else
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    consume(c, p, AT(uchar, a), AT(uchar, b), &epilogue, start, warpgroup, tables[warpgroup],
            staging + warpgroup * STAGING_BYTES);
}
