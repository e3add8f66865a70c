// Hopper's loop for half and bfloat16. Each compute unit keeps one work-group, which takes tile after tile. Two warps
// steer the copy engine, one for each operand, and run ahead into the next tile. Two warpgroups multiply: together on
// one tile, or IN_TURNS on a tile each, so that one stores while the other multiplies.
// The operands' layouts are arguments, so one kernel for each tile serves every layer.
// Compile time: those of half.h. Channels are rows.
#define IN_TURNS (TILE_M == 64 * BLOCKS)

typedef struct {
    Map a, b;
    Cut cut;
    uint tiles, has_short_steps;
} Pipeline;

INLINE int steps_of(const Tile *tile) { return (uint)(tile->depth_end - tile->depth) / TILE_K; }

// Where a tile's box number `box` lies, but for its depth.
#define LOCATE_BOX(map, tile_number, digits, box, at)                                                                \
    UNROLL for (int axis = 0; axis < RANK; axis++) at[axis] = map.origin[axis] + tile.group * map.group_moves[axis]; \
    follow(&map.outer, (tile_number) * map.boxes_in_tile + (box), digits, at)
#define LOCATE_A(box, at) LOCATE_BOX(p->a, (uint)tile.row / TILE_M, A_DIGITS, box, at)
#define LOCATE_B(box, at) LOCATE_BOX(p->b, (uint)tile.column / TILE_N, B_DIGITS, box, at)
#define A_LINES(ring) STAGE(ring)
#define B_LINES(ring) (A_LINES(ring) + TILE_M * LINE_BYTES)

#if EMULATED
#define AWAIT_TURN(warpgroup)
#define PASS_TURN(warpgroup)
#define EMULATE_COPIES(X, x)                                               \
    for (int box = 0, at[RANK]; box < p->x.boxes_in_tile; box++) {         \
        LOCATE_##X(box, at);                                               \
        follow(&p->x.depth, tile.depth / TILE_K + step, DEPTH_DIGITS, at); \
        copy_box(&p->x, x, at, X##_LINES(ring) + box * PANEL_BYTES);       \
    }
#else
#define AWAIT_TURN(warpgroup) asm volatile("bar.sync %0, 256;" ::"r"(1 + warpgroup) : "memory")
#define PASS_TURN(warpgroup) asm volatile("bar.arrive %0, 256;" ::"r"(2 - warpgroup) : "memory")
#define EMULATE_COPIES(X, x)

INLINE bool in_any_lane(bool condition) {
    uint lanes;
    asm volatile("{.reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1;}"
                 : "=r"(lanes) : "r"((uint)condition));
    return lanes != 0;
}

// A lane for each box. A shallow product's weights come round to a stage that still holds them, and every work-group
// would queue for them at one slice of the L2 cache; so a lane for each stage also remembers what it holds.
#define DEFINE_STEERING(X, x, REMEMBERS)                                                                         \
    INLINE void steer_##x(const Contraction *c, const Pipeline *p, global const uchar *descriptor, Ring ring) {  \
        int held_row = -1, held_depth = 0;                                                                       \
        FOR_EACH_TILE(n, p->tiles) {                                                                             \
            const Tile tile = tile_at(c, n);                                                                     \
            const int row = tile.group * c->rows.count + tile.row;                                               \
            int outer[RANK];                                                                                     \
            LOCATE_##X(LANE, outer);                                                                             \
            _Pragma("nounroll") for (uint depth = tile.depth; depth < tile.depth_end; depth += TILE_K) {         \
                const bool is_own = REMEMBERS && LANE == ring.stage;                                             \
                const bool is_held = REMEMBERS && in_any_lane(is_own && held_row == row && held_depth == depth); \
                const int boxes = is_held ? 0 : p->x.boxes_in_tile;                                              \
                if (is_own) held_row = row, held_depth = depth;                                                  \
                int at[RANK] = {outer[0], outer[1], outer[2], outer[3], outer[4]};                               \
                follow(&p->x.depth, depth / TILE_K, DEPTH_DIGITS, at);                                           \
                AWAIT(ring.free + ring.stage, ring.round ^ 1);                                                   \
                local ulong *gate = ring.full + ring.stage;                                                      \
                if (LANE == 0) ARRIVE_EXPECTING(gate, boxes * p->x.box_bytes);                                   \
                if (LANE < boxes) copy_box(descriptor, at, X##_LINES(ring) + LANE * PANEL_BYTES, gate);          \
                SYNC_WARP();                                                                                     \
                advance(&ring);                                                                                  \
            }                                                                                                    \
        }                                                                                                        \
    }
DEFINE_STEERING(A, a, !INDEX_64)
DEFINE_STEERING(B, b, false)
#endif

INLINE void multiply_tiles(const Contraction *c, const Pipeline *p, global const uchar *a, global const uchar *b,
                           const Epilogue *epilogue, Ring ring, int warpgroup, local int *table,
                           local uchar *room) {
    const int row = IN_TURNS ? 0 : warpgroup * BLOCKS * 64;
    int turn = 0;
    FOR_EACH_TILE(n, p->tiles) {
        const Tile tile = tile_at(c, n);
        const int steps = steps_of(&tile);
        if (IN_TURNS && !EMULATED && turn++ % 2 != warpgroup) {
            skip(&ring, steps);
            continue;
        }
        fill_table(c, &p->cut, &tile, warpgroup, table);
        float sums[BLOCKS][SUMS];
        UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int i = 0; i < SUMS; i++) sums[block][i] = 0.0f;
        if (IN_TURNS && turn > 1) AWAIT_TURN(warpgroup);
        uint step = 0, previous = 0;
        _Pragma("nounroll") do {
            EMULATE_COPIES(A, a)
            EMULATE_COPIES(B, b)
            AWAIT(ring.full + ring.stage, ring.round);
            const Operand left = {A_LINES(ring) + row * LINE_BYTES, p->a.depth_in_line};
            const Operand right = {B_LINES(ring), p->b.depth_in_line};
            multiply(left, right, sums);
            AWAIT_PRODUCTS(BLOCKS);
            if (LANE == 0 && step > 0) ARRIVE(ring.free + previous);
            previous = ring.stage;
            advance(&ring);
        } while (++step < steps);
        if (IN_TURNS && n + get_num_groups(0) < p->tiles) PASS_TURN(warpgroup);
        AWAIT_PRODUCTS(0);
        if (LANE == 0) ARRIVE(ring.free + previous);
        UNROLL for (int block = 0; block < BLOCKS; block++) HOLD_SUMS(sums[block]);
        store_sums(c, &tile, epilogue, sums, tile.row + row, warpgroup, table, room);
    }
}

KERNEL(THREADS) half_pipeline(Pipeline pipeline, PLACE(descriptors), CONTRACTION_PARAMETERS) {
    // The rooms come last, since the product on a part of a panel reads past the last stage.
    local uchar storage[STAGES * STAGE_BYTES + 2 * ROOM_BYTES + SWIZZLE_BYTES] __attribute__((aligned(16)));
    local ulong gates[2][STAGES];
    local int tables[2][TABLE_LENGTH];
    SKIP_FIRST_BUILD();
    RETURN_IF_SET(skip);
    contraction.store_width = pipeline.cut.store_width;
    const Contraction *c = &contraction;
    const Pipeline *p = &pipeline;
    const Epilogue epilogue = EPILOGUE;
    const Ring ring = {ALIGNED(storage), gates[0], gates[1], 0, 0};
    local uchar *rooms = ring.stages + STAGES * STAGE_BYTES;
    const uint warp = same_in_warp(ITEM / 32), warpgroup = warp / 4;
    // The depths that no box reaches stay zero for good.
    _Pragma("nounroll") for (int i = ITEM; p->has_short_steps && i < STAGES * STAGE_BYTES / 16; i += THREADS)
        ((local uint4 *)ring.stages)[i] = 0;
#if EMULATED
    barrier(CLK_LOCAL_MEM_FENCE);
#else
    open_gates(&ring, 2, IN_TURNS ? 4 : 8);
    if (warpgroup == 2) {
        GIVE_UP_REGISTERS(24);
        global uchar *descriptor = AT(uchar, descriptors) + (2 * get_group_id(0) + warp % 2) * DESCRIPTOR_BYTES;
        local uint *draft = (local uint *)(rooms + warp % 2 * DESCRIPTOR_BYTES);
        if (warp == 8) describe(&p->a, AT(uchar, a), draft, descriptor), steer_a(c, p, descriptor, ring);
        if (warp == 9) describe(&p->b, AT(uchar, b), draft, descriptor), steer_b(c, p, descriptor, ring);
        return;
    }
    TAKE_REGISTERS(240);
#endif
    multiply_tiles(c, p, AT(uchar, a), AT(uchar, b), &epilogue, ring, warpgroup, tables[warpgroup],
                   rooms + warpgroup * ROOM_BYTES);
}
