// Attention on any GPU. All operands pass through local memory TILE_K at a time, as in the SIMT GEMM, so any head size
// fits. The outputs are made in pieces of TILE_N columns.
#define PIECES(x) (WRITES(x) ? SLICE(x) / TILE_N : 0)
#define PIECE_AT(x, piece) ((x) * PIECES(0) + (piece))
#define EACH_PIECE(x, piece) UNROLL for (int x = 0; x < 2; x++) UNROLL for (int piece = 0; piece < PIECES(x); piece++)
typedef float4 Accumulators[ITEM_M][1];

// Element (row, column) of a matrix of so many rows and columns goes to `to` at these steps, or else a zero.
INLINE void stage(local float *to, const int row_step, const int column_step, const int height, const int width,
                  global const Element *from, long stride, int rows, int columns) {
    const uint item = pinned(ITEM);
    UNROLL for (int first = 0; first < height * width; first += THREADS) {
        const int row = (first + item) / width, column = (first + item) % width;
        to[row * row_step + column * column_step] = row < rows && column < columns ? LOAD(DATA, 1, from + row * stride + column) : 0.0f;
    }
}

INLINE void score(Block b, Step step, const int x, local float *a, local float *streamed, float *scores) {
    const AttentionShape *p = b.c->shape;
    Accumulators acc;
    EACH_ROW(r) acc[r][0] = 0.0f;
    for (int k = 0; k < p->sizes[x]; k += TILE_K) {
        barrier(CLK_LOCAL_MEM_FENCE);
        stage(a, 1, PITCH(A), TILE_M, TILE_K, RESIDENT_ROW(b.c, b.tile, x, b.row) + k, p->resident[x].row, p->rows - b.row, p->sizes[x] - k);
        stage(streamed, 1, PITCH(B), TILE_N, TILE_K, STREAMED_ROW(b.c, b.tile, step, x) + k, p->streamed[x].row, p->columns - step.column, p->sizes[x] - k);
        barrier(CLK_LOCAL_MEM_FENCE);
        multiply(a, streamed, acc);
    }
    EACH_ROW(r) vstore4(acc[r][0], r, scores);
}

INLINE void multiply_unhidden(local const float *weights, local const float *streamed, Accumulators acc) {
    for (int k = 0; k < TILE_K; k++) EACH_ROW(r) {
        const float weight = weights[k * PITCH(A) + ROW_AT(r)];
        if (!IS_HIDDEN(weight)) acc[r][0] += weight * *(local const float4 *)(streamed + k * PITCH(B) + COLUMN_AT(0));
    }
}

INLINE void add_outputs(Block b, Step step, const int x, const float *weights, local float *a, local float *streamed, Accumulators *outs) {
    const AttentionShape *p = b.c->shape;
#ifdef BIAS
    const bool may_hide = true;
#else
    const bool may_hide = is_partial(p, b.row, b.rows, step);
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_SCORE(r, j, 4) a[COLUMN_AT(j) * PITCH(A) + ROW_AT(r)] = weights[SCORE(r, j)];
    UNROLL for (int piece = 0; piece < PIECES(x); piece++) {
        const int first = b.tile->slice * SLICE(x) + piece * TILE_N;
        _Pragma("nounroll") for (int k = 0; k < TILE_N; k += TILE_K) {
            stage(streamed, PITCH(B), 1, TILE_K, TILE_N, STREAMED_ROW(b.c, b.tile, step, x) + k * p->streamed[x].row + first,
                  p->streamed[x].row, p->columns - step.column - k, p->sizes[x] - first);
            barrier(CLK_LOCAL_MEM_FENCE);
            if (may_hide) multiply_unhidden(a + k * PITCH(A), streamed, outs[PIECE_AT(x, piece)]);
            else multiply(a + k * PITCH(A), streamed, outs[PIECE_AT(x, piece)]);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }
}

// Matrix units cannot leave a hidden pair out, so its weight of 0 would spread an Inf or a NaN. Their kernel says when
// it has stored one, and only then does this kernel run after it. With no `leaked` it always runs.
INLINE bool is_needed(global const int *leaked, int count, local int *any) {
    if (ITEM == 0) *any = count == 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = ITEM; i < count; i += THREADS)
        if (leaked[i]) atomic_or(any, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    return *any;
}

KERNEL(THREADS) attention_simt(ATTENTION_PARAMETERS, BUFFER_OFFSET(leaked), int leaked_count) {
    local float a[TILE_N * PITCH(A)] __attribute__((aligned(16))), streamed[TILE_K * PITCH(B)] __attribute__((aligned(16)));
    local float statistics[STEP_STATISTICS];
    local int any;
    if (!is_needed(AT(int, leaked), leaked_count, &any)) return;
    const Context context = CONTEXT;
    FOR_EACH_ROW_TILE(&shape, tile) {
        const Block b = {&context, &tile, tile.row, TILE_M, a};
        Query queries[OWN_ROWS];
        Accumulators outs[PIECES(0) + PIECES(1)];
        begin_rows(b, queries);
        EACH_PIECE(x, piece) EACH_ROW(r) outs[PIECE_AT(x, piece)][r][0] = 0.0f;
        Step step = first_step(&shape, &tile);
        for (int number = 0; number < tile.steps; number++, step = next_step(&tile, step)) {
            float scores[4 * OWN_ROWS], gradients[4 * OWN_ROWS], rescale[OWN_ROWS];
            load_statistics(&context, &tile, step, statistics, ITEM, THREADS);
            score(b, step, 0, a, streamed, scores);
            if (IS_BACKWARD) score(b, step, 1, a, streamed, gradients);
            weigh(b, step, queries, statistics, scores, gradients, 4, rescale);
            if (!IS_BACKWARD) EACH_PIECE(x, piece) EACH_ROW(r) outs[piece][r][0] *= rescale[r];
            if (WRITES(0)) add_outputs(b, step, 0, gradients, a, streamed, outs);
            if (WRITES(1)) add_outputs(b, step, 1, scores, a, streamed, outs);
        }
        float factors[2][OWN_ROWS];
        finish_rows(b, queries, factors);
        EACH_PIECE(x, piece) EACH_ROW(r) {
            const int row = tile.row + ROW_AT(r), first = tile.slice * SLICE(x) + piece * TILE_N + COLUMN_AT(0);
            float values[4];
            vstore4(outs[PIECE_AT(x, piece)][r][0] * factors[x][r], 0, values);
            UNROLL for (int j = 0; j < 4; j++)
                if (row < shape.rows && first + j < shape.sizes[x]) STORE(DATA, 1, values[j], OUT_ROW(&context, &tile, x, row) + first + j);
        }
    }
}
