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

INLINE Staged chunk_at(const Contraction *c, const Cut *cut, const Tile *tile, int row, int first,
                       const int columns, const int pitch) {
    const int box = cut->boxes_in_tile == 1 ? 0 : (uint)first / 64;
    index_t run = (uint)tile->column / TILE_N * cut->boxes_in_tile + box;
    const int in_run = take_digit(&run, cut->boxes_in_run) * cut->box_columns, start = run * cut->run_columns + in_run;
    const bool exists = box < cut->boxes_in_tile && start < c->columns.count;
    const int end = exists ? start + min(cut->box_columns, cut->run_columns - in_run) : 0;
    const Staged staged = {row, start + first - 64 * box, c->rows.count, end, OUT_ALONG_ROWS ? columns : 64,
                           OUT_ALONG_ROWS ? 64 : columns, pitch, 128, ITEM % 128};
    return staged;
}

// Registers have no run-time index, so each round of the loop picks its own by a branch. A test for equality would let
// the compiler turn it into such an index.
#define FOR_EACH_CHUNK(columns, type, stage_chunk, store_chunk)                                           \
    _Pragma("nounroll") for (uint chunk = 0; chunk < BLOCKS * CHUNKS(columns); chunk++) {                 \
        const Staged staged = chunk_at(c, cut, tile, row + chunk / CHUNKS(columns) * 64,                  \
                                       chunk % CHUNKS(columns) * columns, columns, PITCH(columns, type)); \
        if (!EMULATED && (staged.row >= staged.row_end || staged.column >= staged.column_end)) continue;  \
        SYNC_WARPGROUP(warpgroup);                                                                        \
        UNROLL for (int each = 0; each < BLOCKS * CHUNKS(columns); each++) {                              \
            const int block = each / CHUNKS(columns), first = each % CHUNKS(columns) * columns / 2;       \
            if (1 << chunk >> each & 1) stage_chunk;                                                      \
        }                                                                                                 \
        SYNC_WARPGROUP(warpgroup);                                                                        \
        store_chunk(c, tile, epilogue, staged, (local const type *)room);                                 \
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
#define PAIRS ((SUMS + 7) / 8 * 4)

// Squares of 16 x 16, as four matrices of 8 x 8. Each lane names one line of one of them.
INLINE void stage_narrow(const uint pairs[PAIRS], const int first, local uchar *room) {
    const int row = 16 * WARP + LANE / 8 % 2 * 8, column = LANE / 16 * 8, pitch = 2 * PITCH(64, Element);
    const int corner = OUT_ALONG_ROWS ? column * pitch + 2 * row : row * pitch + 2 * column;
    const uint own = ADDRESS(room) + corner + LANE % 8 * pitch;
    UNROLL for (int i = 0; i < 16; i += 4) {
        if (first + i >= PAIRS) continue;
        const uint *four = pairs + first + i;
        asm volatile("stmatrix.sync.aligned.m8n8.x4"
#if OUT_ALONG_ROWS
                     ".trans"
#endif
                     ".shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(own + 4 * i * (OUT_ALONG_ROWS ? pitch : 2)), "r"(four[0]),
                     "r"(four[1]), "r"(four[2]), "r"(four[3]) : "memory");
    }
}
#endif

INLINE void store_sums(const Contraction *c, const Cut *cut, const Tile *tile, const Epilogue *epilogue,
                       float sums[BLOCKS][SUMS], int row, int warpgroup, local uchar *room) {
#if CAN_STORE_NARROW
    if (STORES_NARROW(c, epilogue)) {
        uint pairs[BLOCKS][PAIRS];
        UNROLL for (int block = 0; block < BLOCKS; block++) {
            UNROLL for (int lower = 0; lower < 2; lower++) {
                const int own_row = min(row + 64 * block + PAIR_ROW(2 * lower), c->rows.count - 1);
                const int channel = tile->group * c->rows.count + own_row;
                UNROLL for (int i = lower; i < PAIRS; i += 2) {
                    const float2 pair = 2 * i < SUMS ? (float2)(sums[block][2 * i], sums[block][2 * i + 1]) : 0.0f;
                    pairs[block][i] = NARROWED(refine_pair(epilogue, epilogue->alpha * pair, channel, 0));
                }
            }
        }
        FOR_EACH_CHUNK(64, Element, stage_narrow(pairs[block], first / 2, room), store_narrow)
        return;
    }
#endif
    FOR_EACH_CHUNK(32, float, stage_floats(sums[block], first, room), store_floats)
}
