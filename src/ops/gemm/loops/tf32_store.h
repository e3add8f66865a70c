// How the loops for float32 store their sums. Compile time: OUT_ALONG_ROWS.

// A work-item's sum i lies this far from (OWN_ROW, OWN_COLUMN). Pair j is two sums that are neighbours in the output.
#define OWN_COLUMN (2 * QUAD_LANE)
#define SUM_ROW(i) ((i) / 2 % 2)
#define SUM_COLUMN(i) ((i) / 4 * 8 + (i) % 2)
#define FIRST_OF_PAIR(j) (OUT_ALONG_ROWS ? (j) / 2 * 4 + (j) % 2 : 2 * (j))
#define PAIR(sums, j) ((float2)((sums)[FIRST_OF_PAIR(j)], (sums)[FIRST_OF_PAIR(j) + (OUT_ALONG_ROWS ? 2 : 1)]))

INLINE float plain_sum(const Contraction *c, const Tile *tile, global const Element *a, global const Element *b,
                       int row, int column) {
    const Position a_outer = A_outer(c, tile, row, 1), b_outer = B_outer(c, tile, column, 1);
    float sum = 0.0f;
    _Pragma("nounroll") for (int depth = tile->depth; depth < tile->depth_end && !isnan(sum); depth++) {
        const Position a_depth = A_depth(c, depth), b_depth = B_depth(c, depth);
        if (PRESENT(A, c, a_outer, a_depth))
            sum += a[a_outer.offset + a_depth.offset] * b[b_outer.offset + b_depth.offset];
    }
    return sum;
}

// Splitting turns an infinity, or a huge value, into NaN. Such a sum is worked out again the plain way.
INLINE void redo_non_finite(const Contraction *c, const Tile *tile, float sums[SUMS], global const Element *a,
                            global const Element *b) {
    float totals[4] = {0.0f};
    UNROLL for (int i = 0; i < SUMS; i++) totals[i % 4] += sums[i];
    if (isfinite((totals[0] + totals[1]) + (totals[2] + totals[3]))) return;
    volatile float copy[SUMS];  // registers have no run-time index
    UNROLL for (int i = 0; i < SUMS; i++) copy[i] = sums[i];
    _Pragma("nounroll") for (int i = 0; i < SUMS; i++)
        if (!isfinite(copy[i])) copy[i] = plain_sum(c, tile, a, b, OWN_ROW + SUM_ROW(i), OWN_COLUMN + SUM_COLUMN(i));
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = copy[i];
}

// Quicker ways for an output that is not blended. A gradient of the weights, which lies like this, has long sums and
// gains less from them than they add to its build.
#define HAS_SHORTCUTS (!(A_ALONG_DEPTH && OUT_ALONG_ROWS))

// Straight from the registers. All are finished first, so that no load of a parameter has to wait for a store.
INLINE void store_pairs(const Contraction *c, const Tile *tile, const Epilogue *epilogue, const float sums[SUMS]) {
    const int row = tile->row + OWN_ROW, column = tile->column + OWN_COLUMN;
    float2 pairs[SUMS / 2];
    UNROLL for (int j = 0; j < SUMS / 2; j++) {
        const int channel = min(column + SUM_COLUMN(FIRST_OF_PAIR(j)), c->columns.count - (OUT_ALONG_ROWS ? 1 : 2));
        pairs[j] = refine_pair(epilogue, epilogue->alpha * PAIR(sums, j), tile->group * c->columns.count + channel, 0);
    }
    const index_t start = tile->out + out_column(c, column);
    const index_t rows[2] = {start + out_row(c, row), start + out_row(c, row + 1)};
    UNROLL for (int j = 0; j < SUMS / 2; j++) {
        const int down = SUM_ROW(FIRST_OF_PAIR(j)), right = SUM_COLUMN(FIRST_OF_PAIR(j));
        const index_t offset = rows[down] + (OUT_ALONG_ROWS ? out_column(c, right) : right);
        if ((row + down < c->rows.count) & (right < c->columns.count - column))
            STORE(OUT, 2, pairs[j], epilogue->out + offset);
    }
}

// Otherwise each warp stores through a small room of its own, CHUNK columns at a time.
#define CHUNK 32
#define LINES (OUT_ALONG_ROWS ? CHUNK : 16)
#define LINE_LENGTH (OUT_ALONG_ROWS ? 16 : CHUNK)
#define PITCH (LINE_LENGTH + 4)
#define ROOM_FLOATS (LINES * PITCH)
#define ROOMS_FLOATS (TILE_M / 16 * ROOM_FLOATS)
#define IN_ROOM(row, column) (OUT_ALONG_ROWS ? (column) * PITCH + (row) : (row) * PITCH + (column))

INLINE void stage_chunk(const float *sums, local float *room) {
    UNROLL for (int j = 0; j < CHUNK / 4; j++) {
        const int i = FIRST_OF_PAIR(j);
        local float *to = room + IN_ROOM(2 * QUAD, OWN_COLUMN) + IN_ROOM(SUM_ROW(i), SUM_COLUMN(i));
        const float2 pair = PAIR(sums, j);
#if EMULATED
        vstore2(pair, 0, to);
#else  // a plain store would let the compiler merge the chunks' copies of it, and index the registers
        asm volatile("st.shared.v2.f32 [%0], {%1,%2};" ::"r"(ADDRESS(to)), "f"(pair.x), "f"(pair.y) : "memory");
#endif
    }
}

INLINE void store_chunks(const Contraction *c, const Tile *tile, const Epilogue *epilogue, const float sums[SUMS],
                         local float *room) {
    _Pragma("nounroll") for (int chunk = 0; chunk < TILE_N / CHUNK; chunk++) {
        SYNC_WARP();
        // A test for equality would also let it.
        UNROLL for (int each = 0; each < TILE_N / CHUNK; each++)
            if (1 << chunk >> each & 1) stage_chunk(sums + each * CHUNK / 2, room);
        SYNC_WARP();
        const Staged staged = {tile->row + ITEM / 32 * 16, tile->column + chunk * CHUNK, c->rows.count,
                               c->columns.count, LINES, LINE_LENGTH, PITCH, 32, LANE};
        if (HAS_SHORTCUTS && epilogue->beta == 0.0f)
            FOR_EACH_STORE(staged, 1, "unroll 8",
                           finish_one(epilogue, room[at], offset, CHANNEL_AND_PIXEL(c, tile->group, row, column)))
        else if (c->store_width > 1)
            FOR_EACH_STORE(staged, OUT_VEC, "unroll 2",
                           finish(epilogue, *(local const Sums *)(room + at), offset,
                                  CHANNEL_AND_PIXEL(c, tile->group, row, column)))
        else
            FOR_EACH_STORE(staged, 1, "nounroll",
                           finish_one(epilogue, room[at], offset, CHANNEL_AND_PIXEL(c, tile->group, row, column)))
    }
}

INLINE void store_sums(const Contraction *c, const Tile *tile, const Epilogue *epilogue, float sums[SUMS],
                       global const Element *a, global const Element *b, local float *rooms) {
    if (SPLIT) redo_non_finite(c, tile, sums, a, b);
    if (HAS_SHORTCUTS && OUT_VEC > 1 && c->store_width > 1 && epilogue->beta == 0.0f)
        store_pairs(c, tile, epilogue, sums);
    else
        store_chunks(c, tile, epilogue, sums, rooms + ITEM / 32 * ROOM_FLOATS);
}
