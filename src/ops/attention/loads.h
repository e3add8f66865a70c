// How operands reach local memory for the matrix units: by TMA from producer warps, by the consumers' own
// asynchronous copies, or through their registers. Each lies there as panels of 64 of its head size, with a line for
// each row.
// Compile time: USES_TMA, THROUGH_REGISTERS, STAGES, HEAD_PANELS, VALUE_PANELS.
#define PANELS(x) ((x) == 0 ? HEAD_PANELS : VALUE_PANELS)
#define RESIDENTS (1 + IS_BACKWARD)
#define RESIDENT_BYTES ((HEAD_PANELS + IS_BACKWARD * VALUE_PANELS) * TILE_M * LINE_BYTES)
#define STAGE_BYTES ((HEAD_PANELS + VALUE_PANELS) * TILE_N * LINE_BYTES)
#define LINES_OF(x, base, lines) ((base) + (x) * HEAD_PANELS * (lines) * LINE_BYTES)
// Going forward, only the slice of V is loaded.
#define FIRST_LOADED(x, tile) (PASS == FORWARD && (x) == 1 ? (tile)->slice * VALUE_SLICE : 0)

typedef struct {
    Pipeline streamed;
    local uchar *resident;
    local ulong *resident_full, *resident_empty;
    local float *statistics;
    uint tiles;  // whose resident operands have been used
    Step ahead;  // the next that the consumers load
#if THROUGH_REGISTERS
    uint4 fetched[HEAD_PANELS + VALUE_PANELS][TILE_N * 8 / THREADS];
#endif
} Buffers;

#define STATISTICS_OF(buffers, stage) ((buffers)->statistics + (stage) * STEP_STATISTICS)

#if USES_TMA
INLINE void describe(const AttentionShape *p, const bool is_resident, int x, global const Element *tensor,
                     local uint *draft, global uchar *descriptor) {
    const HeadStrides *s = (is_resident ? p->resident : p->streamed) + x;
    const int own = p->heads.value, other = PASS == KEYS ? own * (int)p->group.value : quotient(own, p->group);
    // An axis of length 1 has stride 0, which TMA does not take.
    const TensorMap map = {0,
                           {2, max(2 * s->row, 16L), max(2 * s->head, 16L), max(2 * s->batch, 16L), 16},
                           {p->sizes[x], is_resident ? p->rows : p->columns, is_resident ? own : other, p->batches, 1},
                           {64, is_resident ? TILE_M : TILE_N, 1, 1, 1},
                           {1, 1, 1, 1, 1}};
    tma_describe(&map, (global const uchar *)tensor, draft, descriptor);
}

// Each lane loads one panel.
INLINE void load_panels(global const uchar *descriptors, const int count, const RowTile *tile, Step at, local uchar *to,
                        const int lines, local ulong *full) {
    const int panels = HEAD_PANELS + (count - 1) * VALUE_PANELS, x = LANE >= HEAD_PANELS;
    const int box[TMA_RANK] = {(LANE - x * HEAD_PANELS) * 64 + FIRST_LOADED(x, tile), at.column, at.head, tile->batch,
                               0};
    if (LANE == 0) MBARRIER_ARRIVE_EXPECTING(full, panels * lines * LINE_BYTES);
    if (LANE < panels) tma_load_box(descriptors + x * DESCRIPTOR_BYTES, box, to + LANE * lines * LINE_BYTES, full);
    SYNC_WARP();
}

// Warp 0 loads the resident operands, warp 1 the streamed ones, and warp 2 the queries' figures. All run ahead into
// the next tile.
#define STAGE_PRODUCERS (PASS == KEYS ? 2 : 1)
INLINE void produce(const Context *c, Buffers *buffers, int warp, local uint *draft, global uchar *descriptors) {
    const AttentionShape *p = c->shape;
    Pipeline *ring = &buffers->streamed;
    if (warp == 0) {
    UNROLL for (int x = 0; x < RESIDENTS; x++) describe(p, true, x, c->resident[x], draft, descriptors + x * DESCRIPTOR_BYTES);
        FOR_EACH_ROW_TILE(p, tile) {
            if (tile.steps == 0) continue;
            MBARRIER_WAIT(buffers->resident_empty, (buffers->tiles + 1) % 2);
            load_panels(descriptors, RESIDENTS, &tile, (Step){tile.head, tile.row}, buffers->resident, TILE_M, buffers->resident_full);
 buffers->tiles++;
        }
    } else if (warp == 1) {
        UNROLL for (int x = 0; x < 2; x++) describe(p, false, x, c->streamed[x], draft, descriptors + x * DESCRIPTOR_BYTES);
        FOR_EACH_ROW_TILE(p, tile) {
            Step step = first_step(p, &tile);
            _Pragma("nounroll") for (int i = 0; i < tile.steps; i++, step = next_step(&tile, step), advance(ring)) {
                WAIT_EMPTY(*ring);
                load_panels(descriptors, 2, &tile, step, STAGE(*ring), TILE_N, ring->full + ring->stage);
            }
        }
    } else if (warp == 2 && PASS == KEYS) {
        FOR_EACH_ROW_TILE(p, tile) {
            Step step = first_step(p, &tile);
            _Pragma("nounroll") for (int i = 0; i < tile.steps; i++, step = next_step(&tile, step), advance(ring)) {
                WAIT_EMPTY(*ring);
                load_statistics(c, &tile, step, STATISTICS_OF(buffers, ring->stage), LANE, WARP_SIZE);
                SYNC_WARP();
                if (LANE == 0) MBARRIER_ARRIVE(ring->full + ring->stage);
            }
        }
    }
}

INLINE void acquire_tile(const Context *c, const RowTile *tile, Buffers *buffers) {
    MBARRIER_WAIT(buffers->resident_full, buffers->tiles % 2);
}

INLINE void acquire_step(const Context *c, const RowTile *tile, Buffers *buffers, int number) { WAIT_FULL(buffers->streamed); }

INLINE void release(local ulong *empty, bool condition) {
    if (LANE == 0 && condition) MBARRIER_ARRIVE(empty);
}
#else
#define LOOKAHEAD (THROUGH_REGISTERS ? 1 : STAGES - 1 - DEFERS)

INLINE void copy_panels(local uchar *to, const int panels, const int lines, global const Element *from, long stride,
                        int rows, int size) {
    const uint item = pinned(ITEM);
    UNROLL for (int panel = 0; panel < panels; panel++) UNROLL for (int first = 0; first < lines; first += THREADS / 8) {
        const int line = first + item / 8, column = panel * 64 + item % 8 * 8;
        const bool is_present = (line < rows) & (column < size);
        copy_async(to + panel * lines * LINE_BYTES + swizzled(line, item % 8 * 16),
                   is_present ? from + line * stride + column : from, is_present, 16, false);
    }
}

#if THROUGH_REGISTERS
#define FOR_EACH_FETCHED(x, panel, i, line) \
    UNROLL for (int x = 0; x < 2; x++) UNROLL for (int panel = 0; panel < PANELS(x); panel++) \
        UNROLL for (int i = 0, line = item / 8; i < TILE_N * 8 / THREADS; i++, line += THREADS / 8)

INLINE void copy_step(const Context *c, const RowTile *tile, Buffers *buffers, int number) {
    const AttentionShape *p = c->shape;
    const int rows = number < tile->steps ? p->columns - buffers->ahead.column : 0;
    const uint item = pinned(ITEM);
    FOR_EACH_FETCHED(x, panel, i, line) {
        const int column = FIRST_LOADED(x, tile) + panel * 64 + item % 8 * 8;
        uint4 *to = &buffers->fetched[x * HEAD_PANELS + panel][i];
        *to = 0;
        if ((line < rows) & (column < p->sizes[x])) *to = *(global const uint4 *)(STREAMED_ROW(c, tile, buffers->ahead, x) + line * p->streamed[x].row + column);
    }
}
#else
INLINE void copy_step(const Context *c, const RowTile *tile, Buffers *buffers, int number) {
    const AttentionShape *p = c->shape;
    if (number < tile->steps) {
        UNROLL for (int x = 0; x < 2; x++)
            copy_panels(LINES_OF(x, buffers->streamed.stages + number % STAGES * STAGE_BYTES, TILE_N), PANELS(x), TILE_N,
                        STREAMED_ROW(c, tile, buffers->ahead, x) + FIRST_LOADED(x, tile), p->streamed[x].row,
                        p->columns - buffers->ahead.column, p->sizes[x] - FIRST_LOADED(x, tile));
        load_statistics(c, tile, buffers->ahead, STATISTICS_OF(buffers, number % STAGES), ITEM, THREADS);
    }
    buffers->ahead = next_step(tile, buffers->ahead);
    COMMIT_COPIES();
}
#endif

INLINE void acquire_tile(const Context *c, const RowTile *tile, Buffers *buffers) {
    const AttentionShape *p = c->shape;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int x = 0; x < RESIDENTS; x++)
        copy_panels(LINES_OF(x, buffers->resident, TILE_M), PANELS(x), TILE_M, RESIDENT_ROW(c, tile, x, tile->row),
                    p->resident[x].row, p->rows - tile->row, p->sizes[x]);
    buffers->streamed.stage = 0, buffers->ahead = first_step(p, tile);
    _Pragma("nounroll") for (int number = 0; number < LOOKAHEAD; number++) copy_step(c, tile, buffers, number);
}

INLINE void acquire_step(const Context *c, const RowTile *tile, Buffers *buffers, int number) {
    WAIT_COPIES(LOOKAHEAD - 1);
    FENCE_ASYNC_PROXY();
    barrier(CLK_LOCAL_MEM_FENCE);
#if THROUGH_REGISTERS
    const uint item = pinned(ITEM);
    FOR_EACH_FETCHED(x, panel, i, line)
        *(local uint4 *)(LINES_OF(x, buffers->streamed.stages, TILE_N) + panel * TILE_N * LINE_BYTES + swizzled(line, item % 8 * 16)) = buffers->fetched[x * HEAD_PANELS + panel][i];
    load_statistics(c, tile, buffers->ahead, buffers->statistics, ITEM, THREADS);
    buffers->ahead = next_step(tile, buffers->ahead);
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    copy_step(c, tile, buffers, number + LOOKAHEAD);
}

INLINE void release(local ulong *empty, bool condition) {}
#endif
