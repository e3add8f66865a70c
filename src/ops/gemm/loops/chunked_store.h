// How a warpgroup of pipeline.cl stores its sums while the stages hold the next tile: through a small room of its own,
// in chunks of one block by 64 columns, or by 32 as floats.

// The columns fall into runs, and each run into boxes of which the last may be short. A tile is one box, or several
// of 64 columns.
typedef struct {
    Divisor boxes_in_run;
    int run_columns, box_columns, boxes_in_tile, store_width;
} Cut;

#if EMULATED
#define SYNC_WARPGROUP(warpgroup) barrier(CLK_LOCAL_MEM_FENCE)
#else
#define SYNC_WARPGROUP(warpgroup) asm volatile("bar.sync %0, 128;" ::"r"(3 + warpgroup) : "memory")
#endif

#define ROOM_BYTES (64 * 144)
#define CHUNKS(columns) ((SPAN + columns - 1) / columns)
#define PITCH(columns, type) ((OUT_ALONG_ROWS ? 64 : columns) + 16 / (int)sizeof(type))
#define TABLE_LENGTH (CHUNKS(64) * 64)

// Where a tile's columns go. It takes several divisions, each waiting for the last, so it is done before the products.
INLINE void fill_table(const Contraction *c, const Cut *cut, const Tile *tile, int warpgroup, local int *table) {
    int entries[TABLE_LENGTH / 128];
    UNROLL for (int i = 0; i < TABLE_LENGTH / 128; i++) {
        const uint place = 128 * i + ITEM % 128;
        const int box = cut->boxes_in_tile == 1 ? 0 : place / 64, in_box = place - 64 * box;
        index_t run = (uint)tile->column / TILE_N * cut->boxes_in_tile + box;
        const int in_run = take_digit(&run, cut->boxes_in_run) * cut->box_columns + in_box;
        const int column = run * cut->run_columns + in_run;
        const bool exists = (box < cut->boxes_in_tile) & (in_box < cut->box_columns) & (in_run < cut->run_columns) &
                            (column < c->columns.count);
        entries[i] = (ENTRY_IS_OFFSET ? (int)out_column(c, column) : column) | -(int)!exists;
    }
    SYNC_WARPGROUP(warpgroup);
    UNROLL for (int i = 0; i < TABLE_LENGTH / 128; i++) table[128 * i + ITEM % 128] = entries[i];
}

// A line along the rows is the work of the whole warpgroup. With lines along the columns, each warp stores its own.
#define TEAM (OUT_ALONG_ROWS ? 128 : 32)
#define TEAM_ROW (OUT_ALONG_ROWS ? 0 : 16 * warp)
#define SYNC_TEAM()                                \
    if (OUT_ALONG_ROWS) SYNC_WARPGROUP(warpgroup); \
    else SYNC_WARP()

// Rolled up, a round takes some 600 cycles, and picks its registers by a branch, since they have no run-time index. A
// test for equality would let the compiler turn it into such an index.
#define FOR_EACH_CHUNK(columns, type, is_rolled, unroll, stage_chunk, store_chunk)                                 \
    _Pragma(unroll) for (uint chunk = 0; chunk < BLOCKS * CHUNKS(columns); chunk++) {                              \
        const Staged staged = {row + chunk / CHUNKS(columns) * 64 + TEAM_ROW, 0, c->rows.count, 0,                 \
                               OUT_ALONG_ROWS ? columns : 16, OUT_ALONG_ROWS ? 64 : columns, PITCH(columns, type), \
                               TEAM, ITEM % TEAM, table + chunk % CHUNKS(columns) * columns};                      \
        if (!EMULATED && staged.row >= staged.row_end) break;                                                      \
        if (!EMULATED && is_rolled && staged.table[0] < 0) continue;                                               \
        if (chunk > 0) { SYNC_TEAM(); }                                                                            \
        UNROLL for (int each = 0; each < BLOCKS * CHUNKS(columns); each++) {                                       \
            const int block = each / CHUNKS(columns), first = each % CHUNKS(columns) * columns / 2;                \
            if (1 << chunk >> each & 1) stage_chunk;                                                               \
        }                                                                                                          \
        SYNC_TEAM();                                                                                               \
        local const type *values = (local const type *)room + TEAM_ROW * staged.pitch;                             \
        store_chunk;                                                                                               \
    }

#define RIGHT_BYTES (OUT_ALONG_ROWS ? 4 * PITCH(32, float) : 4)
#define DOWN_BYTES (OUT_ALONG_ROWS ? 4 : 4 * PITCH(32, float))

INLINE void stage_floats(const float sums[SUMS], const int first, local uchar *room) {
    local uchar *own = room + PAIR_ROW(0) * DOWN_BYTES + PAIR_COLUMN(0) * RIGHT_BYTES;
    UNROLL for (int i = 0; i < 16; i += 4) {
        if (first + i >= SUMS) continue;
        const float *four = sums + first + i;
#if EMULATED
        for (int e = 0; e < 4; e++)
            *(local float *)(own + (2 * i + e % 2) * RIGHT_BYTES + e / 2 * 8 * DOWN_BYTES) = four[e];
#else
        asm volatile(
#if OUT_ALONG_ROWS
            "st.shared.f32 [%0], %1; st.shared.f32 [%0+%5], %2; "
            "st.shared.f32 [%0+%6], %3; st.shared.f32 [%0+%5+%6], %4;"
#else
            "st.shared.v2.f32 [%0], {%1,%2}; st.shared.v2.f32 [%0+%6], {%3,%4};"
#endif
            ::"r"(ADDRESS(own) + 2 * i * RIGHT_BYTES), "f"(four[0]), "f"(four[1]), "f"(four[2]), "f"(four[3]),
            "n"(RIGHT_BYTES), "n"(8 * DOWN_BYTES) : "memory");
#endif
    }
}

#if CAN_STORE_NARROW
// Squares of 16 x 16, as four matrices of 8 x 8. Each lane names one line of one of them.
INLINE void stage_narrow(const Epilogue *epilogue, const float sums[SUMS], const int first, const int channels[2],
                         local uchar *room) {
    const int row = 16 * WARP + LANE / 8 % 2 * 8, column = LANE / 16 * 8, pitch = 2 * PITCH(64, Element);
    const int corner = OUT_ALONG_ROWS ? column * pitch + 2 * row : row * pitch + 2 * column;
    const uint own = ADDRESS(room) + corner + LANE % 8 * pitch;
    UNROLL for (int i = 0; i < 16; i += 4) {
        if (first + 2 * i >= SUMS) continue;
        uint four[4];
        UNROLL for (int e = 0; e < 4; e++) {
            const int at = first + 2 * (i + e) < SUMS ? first + 2 * (i + e) : first + 2 * i;
            four[e] = NARROWED(refine_pair(epilogue, (float2)(sums[at], sums[at + 1]), channels[e % 2], 0));
        }
        asm volatile("stmatrix.sync.aligned.m8n8.x4"
#if OUT_ALONG_ROWS
                     ".trans"
#endif
                     ".shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(own + 4 * i * (OUT_ALONG_ROWS ? pitch : 2)), "r"(four[0]),
                     "r"(four[1]), "r"(four[2]), "r"(four[3]) : "memory");
    }
}

#define STAGE_NARROW stage_narrow(epilogue, sums[block], first, channels[block], room)
#endif

INLINE void store_sums(const Contraction *c, const Tile *tile, const Epilogue *epilogue, float sums[BLOCKS][SUMS],
                       int row, int warpgroup, local const int *table, local uchar *room) {
    const int warp = same_in_warp(WARP);
    SYNC_WARPGROUP(warpgroup);  // for the table
#if CAN_STORE_NARROW
    if (STORES_NARROW(c, epilogue)) {
        if (epilogue->alpha != 1.0f)
            UNROLL for (int i = 0; i < BLOCKS * SUMS; i++) sums[i / SUMS][i % SUMS] *= epilogue->alpha;
        int channels[BLOCKS][2];
        UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int lower = 0; lower < 2; lower++)
            channels[block][lower] =
                tile->group * c->rows.count + min(row + 64 * block + PAIR_ROW(2 * lower), c->rows.count - 1);
        if (c->store_width == 8)
            FOR_EACH_CHUNK(64, Element, false, "unroll", STAGE_NARROW,
                           FOR_EACH_STORE(staged, 8, "unroll", COPY_OUT(uint4)))
        else
            FOR_EACH_CHUNK(64, Element, true, "nounroll", STAGE_NARROW,
                           if (c->store_width == 4) FOR_EACH_STORE(staged, 4, "unroll", COPY_OUT(uint2))
                           else FOR_EACH_STORE(staged, 1, "unroll 8", COPY_OUT(ushort)))
        return;
    }
#endif
    FOR_EACH_CHUNK(32, float, true, "nounroll", stage_floats(sums[block], first, room),
                   store_floats(c, tile, epilogue, staged, values))
}
