// The epilogue of a consumer warpgroup whose stages already hold the next tile. It goes through a small staging buffer
// of its own, in chunks of one block by 64 columns, or by 32 as floats. On half.h and
// tensor_map.h; needs NVIDIA's accumulator layout.

#define STAGING_BYTES (64 * 144)
#define CHUNKS(columns) ((TILE_N + columns - 1) / columns)
#define PITCH(columns, type) ((OUT_ALONG_ROWS ? 64 : columns) + 16 / (int)sizeof(type))
#define TABLE_LENGTH (CHUNKS(128) * 128)

// Where a tile's columns go. That is a chain of dependent divisions, so it is done before the main loop.
INLINE void fill_column_table(const TmaArgument *p, const Tile *tile, int phase, int warpgroup, local int *table) {
    int entries[TABLE_LENGTH / 128];
    UNROLL for (int i = 0; i < TABLE_LENGTH / 128; i++)
        entries[i] = column_at(p, tile, phase, 128 * i + ITEM % 128, ENTRY_IS_OFFSET);
    SYNC_WARPGROUP(warpgroup);
    UNROLL for (int i = 0; i < TABLE_LENGTH / 128; i++) table[128 * i + ITEM % 128] = entries[i];
}

// Brings the old values of a tile into L2 while its main loop runs.
INLINE void prefetch_old(const Contraction *c, const Tile *tile, const Epilogue *epilogue, int first_row, local const int *table) {
    const int rows = 64 * BLOCKS;
    const Staged staged = {first_row, 0, c->rows.count, 0, OUT_ALONG_ROWS ? TABLE_LENGTH : rows, OUT_ALONG_ROWS ? rows : TABLE_LENGTH, 0, 128, ITEM % 128, table};
    FOR_EACH_STORE(staged, 16, "nounroll", PREFETCH_L2(epilogue->old + offset))
}

// A line along the rows is the work of the whole warpgroup. With lines along the columns, each warp stores its own.
#define TEAM (OUT_ALONG_ROWS ? 128 : 32)
#define TEAM_ROW (OUT_ALONG_ROWS ? 0 : 16 * warp)
#define SYNC_TEAM()                                \
    if (OUT_ALONG_ROWS) SYNC_WARPGROUP(warpgroup); \
    else SYNC_WARP()

#define FIRST_ROW(block) min(row + 64 * (int)(block), p->last_row)
#define STAGED_CHUNK(columns, type) \
    {FIRST_ROW(chunk / CHUNKS(columns)) + TEAM_ROW, 0, c->rows.count, 0, OUT_ALONG_ROWS ? columns : 16, OUT_ALONG_ROWS ? 64 : columns, PITCH(columns, type), TEAM, ITEM % TEAM, table + chunk % CHUNKS(columns) * columns, row + chunk / CHUNKS(columns) * 64}

// Old values that are read chunk by chunk cost a trip to L2 each, behind the other consumer's stores. Where registers
// are spare, they all wait in those through the main loop.
#define HOLDS_OLD (CAN_STORE_NARROW && BLOCKS * ACCUMULATORS <= 128)
typedef struct {
    uint4 of[BLOCKS * CHUNKS(64)][4];
} OldValues;
#define OLD_VECTOR old->of[chunk][done / step]

// A rolled loop takes some 600 cycles for each chunk. Registers have no run-time index, so it picks a chunk's by a
// branch. That tests a bit, since the compiler would turn a test for equality back into such an index.
#define FOR_EACH_CHUNK(columns, type, is_rolled, unroll, load_chunk, stage_chunk, store_chunk)                                 \
    _Pragma(unroll) for (uint chunk = 0; chunk < BLOCKS * CHUNKS(columns); chunk++) {                              \
        const Staged staged = STAGED_CHUNK(columns, type);                      \
        if (HAS_PRODUCER_WARPS && max(staged.row, staged.row_start) >= staged.row_end) break;                                                      \
        if (HAS_PRODUCER_WARPS && is_rolled && chunk % CHUNKS(columns) * columns >= used_columns) continue;                                               \
        if (chunk > 0) { SYNC_TEAM(); }                                                                            \
        local const type *values = (local const type *)staging + TEAM_ROW * staged.pitch;                             \
        load_chunk; \
        UNROLL for (int each = 0; each < BLOCKS * CHUNKS(columns); each++) {                                       \
            const int block = each / CHUNKS(columns), first = each % CHUNKS(columns) * columns / 2;                \
            if (1 << chunk >> each & 1) stage_chunk;                                                               \
        }                                                                                                          \
        SYNC_TEAM();                                                                                               \
        store_chunk;                                                                                               \
    }

#define RIGHT_BYTES (OUT_ALONG_ROWS ? 4 * PITCH(32, float) : 4)
#define DOWN_BYTES (OUT_ALONG_ROWS ? 4 : 4 * PITCH(32, float))

INLINE void stage_floats(const float acc[ACCUMULATORS], const int first, local uchar *staging) {
    local uchar *own = staging + ACC_ROW(0) * DOWN_BYTES + ACC_COLUMN(0) * RIGHT_BYTES;
    UNROLL for (int i = 0; i < 16; i += 4) {
        if (first + i >= ACCUMULATORS) continue;
        const float *four = acc + first + i;
        STORE_LOCAL_PAIR(own + 2 * i * RIGHT_BYTES, 0, RIGHT_BYTES, four[0], four[1]);
        STORE_LOCAL_PAIR(own + 2 * i * RIGHT_BYTES, 8 * DOWN_BYTES, RIGHT_BYTES, four[2], four[3]);
    }
}

#if CAN_STORE_NARROW
// Squares of 16 x 16, as four matrices of 8 x 8. Each lane names one line of one of them.
INLINE uint square_at(const int i) {
    const int row = 16 * WARP + LANE / 8 % 2 * 8, column = LANE / 16 * 8, pitch = 2 * PITCH(64, Element);
    const int corner = OUT_ALONG_ROWS ? column * pitch + 2 * row : row * pitch + 2 * column;
    return corner + LANE % 8 * pitch + 4 * i * (OUT_ALONG_ROWS ? pitch : 2);
}

INLINE void stage_narrow(const Epilogue *epilogue, const float acc[ACCUMULATORS], const int first, const int channels[2],
                         local uchar *staging) {
    UNROLL for (int i = 0; i < 16; i += 4) {
        if (first + 2 * i >= ACCUMULATORS) continue;
        uint four[4];
        UNROLL for (int e = 0; e < 4; e++) {
            const int at = first + 2 * (i + e) < ACCUMULATORS ? first + 2 * (i + e) : first + 2 * i;
            four[e] = NARROWED(refine_pair(epilogue, (float2)(acc[at], acc[at + 1]), channels[e % 2], 0));
        }
        stmatrix(ADDRESS(staging) + square_at(i), four, OUT_ALONG_ROWS);
    }
}

// The old values come the opposite way.
#define COPY_IN copy_async((local uchar *)(values + at), epilogue->old + offset, true, 16, false)
#define STAGE_OLD *(local uint4 *)(values + (done + (uint)staged.member / lanes) * staged.pitch + along) = OLD_VECTOR;

INLINE void add_staged(float acc[ACCUMULATORS], const int first, float beta, local const uchar *staging) {
    UNROLL for (int i = 0; i < 16; i += 4) {
        if (first + 2 * i >= ACCUMULATORS) continue;
        const uint4 squares = ldmatrix(staging + square_at(i), OUT_ALONG_ROWS);
        const uint four[4] = {squares.x, squares.y, squares.z, squares.w};
        UNROLL for (int e = 0; e < 4; e++) {
            const int at = first + 2 * (i + e);
            const float2 old = JOIN3(widen_, DATA, _2)(four[e]);
            if (at < ACCUMULATORS) acc[at] += beta * old.x, acc[at + 1] += beta * old.y;
        }
    }
}

#define STAGE_NARROW stage_narrow(epilogue, acc + block * ACCUMULATORS, first, channels[block], staging)
#endif

// Before the main loop, if beta is not 0.
INLINE void fetch_old(const Contraction *c, const TmaArgument *p, const Tile *tile, const Epilogue *epilogue, OldValues *old, int row, int warpgroup,
                      local const int *table) {
    SYNC_WARPGROUP(warpgroup);  // for the table
#if HOLDS_OLD
    if (c->store_width == 8 && !c->stores_raw) {
        const int warp = warp_uniform(WARP);
        UNROLL for (uint chunk = 0; chunk < BLOCKS * CHUNKS(64); chunk++) {
            const Staged staged = STAGED_CHUNK(64, Element);
            FOR_EACH_STORE(staged, 8, "unroll", OLD_VECTOR = *(global const uint4 *)(epilogue->old + offset))
        }
        return;
    }
#endif
    if (HAS_PRODUCER_WARPS) prefetch_old(c, tile, epilogue, row, table);
}

INLINE void store_in_chunks(const Contraction *c, const TmaArgument *p, const Tile *tile, const Epilogue *epilogue, float *acc, const OldValues *old,
                       int row, int used_columns, int warpgroup, local const int *table, local uchar *staging) {
    const int warp = warp_uniform(WARP);
    SYNC_WARPGROUP(warpgroup);  // for the table
#if CAN_STORE_NARROW
    if (STORES_NARROW(c, epilogue) || (c->store_width == 8 && !c->stores_raw)) {
        if (epilogue->alpha != 1.0f)
            UNROLL for (int i = 0; i < BLOCKS * ACCUMULATORS; i++) acc[i] *= epilogue->alpha;
        if (epilogue->beta != 0.0f && HOLDS_OLD)
            FOR_EACH_CHUNK(64, Element, false, "unroll", FOR_EACH_BATCH(staged, 8, 1, "unroll", STAGE_OLD) SYNC_TEAM(),
                           add_staged(acc + block * ACCUMULATORS, first, epilogue->beta, staging), )
        else if (epilogue->beta != 0.0f)
            FOR_EACH_CHUNK(64, Element, true, "nounroll", FOR_EACH_STORE(staged, 8, "unroll", COPY_IN) COMMIT_COPIES(); WAIT_COPIES(0); SYNC_TEAM(),
                           add_staged(acc + block * ACCUMULATORS, first, epilogue->beta, staging), )
        int channels[BLOCKS][2];
        UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int lower = 0; lower < 2; lower++)
            channels[block][lower] =
                tile->group * c->rows.count + min(FIRST_ROW(block) + ACC_ROW(2 * lower), c->rows.count - 1);
        if (c->store_width == 8)
            FOR_EACH_CHUNK(64, Element, false, "unroll", , STAGE_NARROW,
                           FOR_EACH_STORE(staged, 8, "unroll", COPY_OUT(uint4)))
        else
            FOR_EACH_CHUNK(64, Element, true, "nounroll", , STAGE_NARROW,
                           if (c->store_width == 4) FOR_EACH_STORE(staged, 4, "unroll", COPY_OUT(uint2))
                           else FOR_EACH_STORE(staged, 1, "unroll 8", COPY_OUT(ushort)))
        return;
    }
#endif
    FOR_EACH_CHUNK(32, float, true, "nounroll", , stage_floats(acc + block * ACCUMULATORS, first, staging),
                   store_floats(c, tile, epilogue, staged, values))
}
