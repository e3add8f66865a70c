// Pooling in two dimensions with a square WINDOW and STRIDE, unrolled. An item is a column of ROWS windows,
// which share the rows where they overlap. A load outside the tensor goes to an edge instead, so that no branch lies
// between loads and all of them are in flight together. A sum disregards it. A maximum just meets the edge twice,
// since none of its windows lies wholly in the padding.
// Compile time, also: ROW_PHASE and COLUMN_PHASE, the padding modulo STRIDE, and INSIDE_COLUMNS (bit j:
// column j of every window lies in the image).
// With COLUMN_LANES the stride is 2, the padding is its phase, and the image is twice as wide as the pooled tensor. So
// an item's part of a row of the image is one aligned vector of TWICE_VEC, and at most one more element beside it.
INLINE index_t within(index_t position, long length) {
    // Only a maximum needs the nearer edge. One unsigned comparison finds the far one from both sides.
    if (MAXIMUM && !BACKWARD) position = max(position, (index_t)0);
    return min((offset_t)position, (offset_t)length - 1);
}

// The lanes from `by` (-1 or 1) further along the row; `entering` is the one that was not among them.
#define SHIFTED(type, lanes, by, entering) \
    ((by) < 0 ? (type)(entering JOIN(BUT_LAST_, VEC)(lanes)) : (type)(JOIN(BUT_FIRST_, VEC)(lanes) entering))
#define BUT_LAST_1(v)
#define BUT_LAST_2(v) , v.s0
#define BUT_LAST_4(v) , v.s012
#define BUT_LAST_8(v) , v.s0123, v.s456
#define BUT_FIRST_1(v)
#define BUT_FIRST_2(v) v.s1,
#define BUT_FIRST_4(v) v.s123,
#define BUT_FIRST_8(v) v.s1234, v.s567,

#if !BACKWARD
#define IMAGE_ROWS ((ROWS - 1) * STRIDE + WINDOW)

// The maximum of WINDOW values, and its index.
INLINE floatv largest_of(const floatv *values, const positionv *indices, positionv *index) {
    floatv largest = values[0];
    *index = indices[0];
    UNROLL for (int i = 1; i < WINDOW; i++) keep_larger(&largest, index, values[i], indices[i]);
    return largest;
}

INLINE floatv sum_of(const floatv *values) {
    floatv sum = values[0];
    UNROLL for (int i = 1; i < WINDOW; i++) sum += values[i];
    return sum;
}

// `columns` gets the column of the window that each value came from.
INLINE void load_window_row(const Geometry *g, Item item, index_t h, floatv *values, positionv *columns) {
    const index_t column = item.of[W];
#if COLUMN_LANES
    const FLOATS(TWICE_VEC) own = LOAD(DATA, TWICE_VEC, ELEMENT(image, 0, h, 2 * column));
    values[COLUMN_PHASE] = own.even, values[COLUMN_PHASE + 1] = own.odd;
    UNROLL for (int j = 0; j < WINDOW; j++) columns[j] = j;
#if WINDOW == 3
    const index_t beside = 2 * column + (COLUMN_PHASE ? -1 : TWICE_VEC), w = within(beside, g->image_lengths[W]);
    const float x = LOAD(DATA, 1, ELEMENT(image, 0, h, w)), entering = MAXIMUM || w == beside ? x : 0.0f;
    const POSITION_TYPE entering_column = w != beside ? 1 : COLUMN_PHASE ? 0 : 2;
#if COLUMN_PHASE
    values[0] = SHIFTED(floatv, own.odd, -1, entering);
    columns[0] = SHIFTED(positionv, columns[0], -1, entering_column);
#else
    values[2] = SHIFTED(floatv, own.even, 1, entering);
    columns[2] = SHIFTED(positionv, columns[2], 1, entering_column);
#endif
#endif
#else
    UNROLL for (int j = 0; j < WINDOW; j++) {
        const index_t wanted = window_start(g, W, column) + j;
        const index_t w = INSIDE_COLUMNS >> j & 1 ? wanted : within(wanted, g->image_lengths[W]);
        const floatv x = LOAD(DATA, VEC, ELEMENT(image, 0, h, w));
        values[j] = MAXIMUM || w == wanted ? x : (floatv)0.0f;
        columns[j] = (POSITION_TYPE)(j + w - wanted);
    }
#endif
}

INLINE void pool_item(const Geometry *g, Item item, float alpha, float beta) {
    item.of[H] *= ROWS;
    const index_t top = window_start(g, H, item.of[H]);
    floatv rows[IMAGE_ROWS];
    positionv indices[IMAGE_ROWS];  // counted from the first window's corner
    UNROLL for (int i = 0; i < IMAGE_ROWS; i++) {
        const index_t h = within(top + i, g->image_lengths[H]);
        floatv values[WINDOW];
        positionv columns[WINDOW];
        load_window_row(g, item, h, values, columns);
#if MAXIMUM
        rows[i] = largest_of(values, columns, &indices[i]);
        indices[i] += (POSITION_TYPE)((h - top) * index_step(g, H));
#else
        rows[i] = h == top + i ? sum_of(values) : (floatv)0.0f;
#endif
    }
    UNROLL for (int i = 0; i < ROWS; i++, item.of[H]++) {
        if (i > 0 && item.of[H] >= (index_t)g->pooled_lengths[H]) continue;
#if MAXIMUM
        positionv index;
        const floatv largest = largest_of(rows + i * STRIDE, indices + i * STRIDE, &index);
        index += first_indices(g, item.of[H], item.of[W]) - (POSITION_TYPE)(i * STRIDE * index_step(g, H));
        store_maximum(g, item, largest, index, alpha, beta);
#else
        store_average(g, item, sum_of(rows + i * STRIDE), alpha, beta);
#endif
    }
}
#else
// The item writes ROWS cells of STRIDE x STRIDE positions. Counted from the window that starts `phase` before a cell,
// these are the first and the last that reach into a run of positions.
#define FIRST_WINDOW(phase) (-((WINDOW - 1 - (phase)) / STRIDE))
#define LAST_WINDOW(phase, positions) (((phase) + (positions) - 1) / STRIDE)

// What a window hands back: a gradient, and for a maximum the index, less that of the window's first position.
typedef struct {
    floatv dy;
    positionv index;
} Gradient;

// Of the window `q` columns from this one; 0 if there is none.
INLINE Gradient load_gradient(const Geometry *g, Item item, index_t row, index_t column, int q) {
    const index_t h = within(row, g->pooled_lengths[H]);
    Gradient window = {0.0f, 0};
#if COLUMN_LANES
    window.dy = LOAD(DATA, VEC, ELEMENT(pooled, 0, h, column));
    if (MAXIMUM) window.index = load_indices(g, item, OFFSET(indices, 0, h, column));
    if (q != 0) {
        const index_t beside = column + (q < 0 ? -1 : VEC), w = within(beside, g->pooled_lengths[W]);
        const float loaded = LOAD(DATA, 1, ELEMENT(pooled, 0, h, w)), entering = w == beside ? loaded : 0.0f;
        window.dy = SHIFTED(floatv, window.dy, q, entering);
        if (MAXIMUM) window.index = SHIFTED(positionv, window.index, q, (POSITION_TYPE)*ELEMENT(indices, 0, h, w));
    }
    window.dy = h == row ? window.dy : (floatv)0.0f;
#else
    const index_t w = within(column + q, g->pooled_lengths[W]);
    const floatv loaded = LOAD(DATA, VEC, ELEMENT(pooled, 0, h, w));
    window.dy = h == row && w == column + q ? loaded : (floatv)0.0f;
    if (MAXIMUM) window.index = load_indices(g, item, OFFSET(indices, 0, h, w));
#endif
    if (MAXIMUM) window.index -= first_indices(g, h, column + q);
    else window.dy /= counted(g, H, h) * counted_columns(g, column + q);
    return window;
}

INLINE void store_cell_row(const Geometry *g, Item item, index_t h, const floatv *dx, float alpha, float beta) {
    const index_t column = item.of[W];
#if COLUMN_LANES
    FLOATS(TWICE_VEC) own;
    own.even = dx[0], own.odd = dx[1];
    BLEND(DATA, TWICE_VEC, own, alpha, beta, ELEMENT(image, 0, h, 2 * column));
#else
    UNROLL for (int j = 0; j < STRIDE; j++)
        if (j == 0 || column * STRIDE + j < (index_t)g->image_lengths[W])
            BLEND(DATA, VEC, dx[j], alpha, beta, ELEMENT(image, 0, h, column * STRIDE + j));
#endif
}

INLINE void pool_item(const Geometry *g, Item item, float alpha, float beta) {
    floatv dx[ROWS * STRIDE][STRIDE];
    bool is_reached[ROWS * STRIDE][STRIDE];  // known at compile time; it saves adding to 0
    UNROLL for (int i = 0; i < ROWS * STRIDE; i++)
        UNROLL for (int j = 0; j < STRIDE; j++) dx[i][j] = 0.0f, is_reached[i][j] = false;
    const index_t top = item.of[H] * ROWS + (index_t)g->pad[H] / STRIDE;
    const index_t left = item.of[W] + (COLUMN_LANES ? 0 : (index_t)g->pad[W] / STRIDE);
    UNROLL for (int p = FIRST_WINDOW(ROW_PHASE); p <= LAST_WINDOW(ROW_PHASE, ROWS * STRIDE); p++) {
        UNROLL for (int q = FIRST_WINDOW(COLUMN_PHASE); q <= LAST_WINDOW(COLUMN_PHASE, STRIDE); q++) {
            const Gradient window = load_gradient(g, item, top + p, left, q);
            UNROLL for (int r = 0; r < WINDOW; r++) UNROLL for (int s = 0; s < WINDOW; s++) {
                const int i = p * STRIDE - ROW_PHASE + r, j = q * STRIDE - COLUMN_PHASE + s;
                if (i < 0 || i >= ROWS * STRIDE || j < 0 || j >= STRIDE) continue;
                const floatv sum = is_reached[i][j] ? dx[i][j] + window.dy : window.dy;
                dx[i][j] = !MAXIMUM ? sum : window.index == (positionv)(r * index_step(g, H) + s) ? sum : dx[i][j];
                is_reached[i][j] = true;
            }
        }
    }
    UNROLL for (int i = 0; i < ROWS * STRIDE; i++) {
        const index_t h = item.of[H] * ROWS * STRIDE + i;
        if (i == 0 || h < (index_t)g->image_lengths[H])
            store_cell_row(g, item, h, dx[i], alpha, beta);
    }
}
#endif
