// The epilogue of the main loops for float32. On staging.h and tf32_operands.h.

// A work-item's accumulator i lies this far from (OWN_ROW, OWN_COLUMN). Pair j is two accumulators that are neighbours
// in the output.
#define OWN_COLUMN (2 * QUAD_LANE)
#define OWN_ROW_OF(i) ((i) / 2 % 2)
#define OWN_COLUMN_OF(i) ((i) / 4 * 8 + (i) % 2)
#define FIRST_OF_PAIR(j) (OUT_ALONG_ROWS ? (j) / 2 * 4 + (j) % 2 : 2 * (j))
#define PAIR(acc, j) ((float2)((acc)[FIRST_OF_PAIR(j)], (acc)[FIRST_OF_PAIR(j) + (OUT_ALONG_ROWS ? 2 : 1)]))

INLINE float plain_sum(const Contraction *c, const Tile *tile, global const Element *a, global const Element *b,
                       int row, int column) {
    const Position a_outer = A_outer(c, tile, row, 1), b_outer = B_outer(c, tile, column, 1);
    float sum = 0.0f;
    _Pragma("nounroll") for (int k = tile->k; k < tile->k_end && !isnan(sum); k++) {
        const Position a_k = A_k(c, k), b_k = B_k(c, k);
        if (PRESENT(A, c, a_outer, a_k)) sum += a[a_outer.offset + a_k.offset] * b[b_outer.offset + b_k.offset];
    }
    return sum;
}

// Splitting turns an infinity, or a huge value, into NaN. Such a sum is worked out again the plain way.
INLINE void redo_non_finite(const Contraction *c, const Tile *tile, float acc[ACCUMULATORS], global const Element *a,
                            global const Element *b) {
    float totals[4] = {0.0f};
    UNROLL for (int i = 0; i < ACCUMULATORS; i++) totals[i % 4] += acc[i];
    if (isfinite((totals[0] + totals[1]) + (totals[2] + totals[3]))) return;
    volatile float copy[ACCUMULATORS];  // registers have no run-time index
    UNROLL for (int i = 0; i < ACCUMULATORS; i++) copy[i] = acc[i];
    _Pragma("nounroll") for (int i = 0; i < ACCUMULATORS; i++)
        if (!isfinite(copy[i])) copy[i] = plain_sum(c, tile, a, b, OWN_ROW + OWN_ROW_OF(i), OWN_COLUMN + OWN_COLUMN_OF(i));
    UNROLL for (int i = 0; i < ACCUMULATORS; i++) acc[i] = copy[i];
}

// Quicker ways for an output that is not blended. A gradient of the weights, which lies like this, has a long K and
// gains less from them than they add to its build.
#define HAS_SHORTCUTS (!(A_K_MAJOR && OUT_ALONG_ROWS))

// Straight from the registers. All are finished first, so that no load of a parameter has to wait for a store.
INLINE void store_pairs(const Contraction *c, const Tile *tile, const Epilogue *epilogue, const float acc[ACCUMULATORS]) {
    const int row = tile->row + OWN_ROW, column = tile->column + OWN_COLUMN;
    float2 pairs[ACCUMULATORS / 2];
    UNROLL for (int j = 0; j < ACCUMULATORS / 2; j++) {
        const int channel = min(column + OWN_COLUMN_OF(FIRST_OF_PAIR(j)), c->columns.count - (OUT_ALONG_ROWS ? 1 : 2));
        pairs[j] = refine_pair(epilogue, epilogue->alpha * PAIR(acc, j), tile->group * c->columns.count + channel, 0);
    }
    const index_t start = tile->out + out_column(c, column);
    const index_t rows[2] = {start + out_row(c, row), start + out_row(c, row + 1)};
    UNROLL for (int j = 0; j < ACCUMULATORS / 2; j++) {
        const int down = OWN_ROW_OF(FIRST_OF_PAIR(j)), right = OWN_COLUMN_OF(FIRST_OF_PAIR(j));
        const index_t offset = rows[down] + (OUT_ALONG_ROWS ? out_column(c, right) : right);
        if ((row + down < c->rows.count) & (right < c->columns.count - column))
            STORE(OUT, 2, pairs[j], epilogue->out + offset);
    }
}

// Otherwise each warp stores through a small staging buffer of its own, CHUNK columns at a time.
#define CHUNK 32
#define LINES (OUT_ALONG_ROWS ? CHUNK : 16)
#define LINE_LENGTH (OUT_ALONG_ROWS ? 16 : CHUNK)
#define PITCH (LINE_LENGTH + 4)
#define WARP_STAGING_FLOATS (LINES * PITCH)
#define STAGING_FLOATS (TILE_M / 16 * WARP_STAGING_FLOATS)
#define STAGED_AT(row, column) (OUT_ALONG_ROWS ? (column) * PITCH + (row) : (row) * PITCH + (column))

INLINE void stage_chunk(const float *acc, local float *staging) {
    UNROLL for (int j = 0; j < CHUNK / 4; j++) {
        const int i = FIRST_OF_PAIR(j);
        local float *to = staging + STAGED_AT(2 * QUAD, OWN_COLUMN) + STAGED_AT(OWN_ROW_OF(i), OWN_COLUMN_OF(i));
        const float2 pair = PAIR(acc, j);
        STORE_LOCAL_PAIR((local uchar *)to, 0, 4, pair.x, pair.y);
    }
}

INLINE void store_chunks(const Contraction *c, const Tile *tile, const Epilogue *epilogue, const float acc[ACCUMULATORS],
                         local float *staging) {
    _Pragma("nounroll") for (int chunk = 0; chunk < TILE_N / CHUNK; chunk++) {
        SYNC_WARP();
        // The compiler would turn a test for equality into a run-time index of the accumulators.
        UNROLL for (int each = 0; each < TILE_N / CHUNK; each++)
            if (1 << chunk >> each & 1) stage_chunk(acc + each * CHUNK / 2, staging);
        SYNC_WARP();
        const Staged staged = {tile->row + ITEM / 32 * 16, tile->column + chunk * CHUNK, c->rows.count,
                               c->columns.count, LINES, LINE_LENGTH, PITCH, 32, LANE};
        finish_staged(c, tile, epilogue, staged, staging);
    }
}

INLINE void store_block(const Contraction *c, const Tile *tile, const Epilogue *epilogue, float acc[ACCUMULATORS],
                       global const Element *a, global const Element *b, local float *staging) {
    if (IS_3X) redo_non_finite(c, tile, acc, a, b);
    if (HAS_SHORTCUTS && OUT_VEC > 1 && c->store_width > 1 && epilogue->beta == 0.0f)
        store_pairs(c, tile, epilogue, acc);
    else
        store_chunks(c, tile, epilogue, acc, staging + ITEM / 32 * WARP_STAGING_FLOATS);
}
