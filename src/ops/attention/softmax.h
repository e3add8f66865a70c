// What happens to a step's scores between the GEMMs: masks, the online softmax, and its gradient.
// A main loop says first which scores a work-item has: OWN_ROWS vectors of VEC consecutive rows from ROW_AT(r), by the
// columns COLUMN_AT(j), with (r, j) at SCORE(r, j) of an array in SCORE_SPACE. EACH_COLUMN starts a loop over them, and
// across_row() gives the greatest or the sum among the work-items that share each row.
// Compile time: SCALES_FIRST (otherwise the scale is positive and there is no bias, so it can wait for the
// exponential); BIAS_STEP, between the columns of a bias; MARKS_HIDDEN.
typedef VECTOR(int, VEC) intv;
typedef VECTOR(uint, VEC) uintv;

#define EACH_ROW(r) UNROLL for (int r = 0; r < OWN_ROWS; r++)
#define EACH_SCORE(r, j, count)              \
    EACH_COLUMN(int j = 0; j < (count); j++) \
        EACH_ROW(r)

// Sets `to` to a vector of `value`, an expression in `lane`.
#define BY_LANE(type, to, value)                                           \
    {                                                                      \
        type lanes[VEC];                                                   \
        UNROLL for (int lane = 0; lane < VEC; lane++) lanes[lane] = value; \
        to = VLOAD(VEC, lanes);                                            \
    }

typedef struct {
    realv greatest, sum;  // going backward, `sum` is the inverse
    realv delta, peak;
} Query;

// The rows that one call works on.
typedef struct {
    const Context *c;
    const RowTile *tile;
    int row, rows;
    local float *exchange;
} Block;

#define INSIDE_ROW(b, r, lane) min((b).row + ROW_AT(r) + (lane), (b).c->shape->rows - 1)

// A weight of -0 marks a hidden pair, so that a GEMM can leave it out where an operand holds Inf or NaN.
#define IS_HIDDEN(weight) (VECTOR(as_int, VEC)(weight) == INT_MIN)
INLINE realv marked(realv score, realv weight) {
    return !MARKS_HIDDEN ? weight : score == -INFINITY ? (realv)-0.0f : weight == 0.0f ? (realv)0.0f : weight;
}

// What is taken off the scores. A query that sees nothing has no greatest.
INLINE realv base_of(realv greatest) { return greatest == -INFINITY ? (realv)0.0f : greatest; }

// The greatest score must cancel exactly, so the product is not fused with the subtraction.
INLINE realv scaled(realv score, float scale) {
#if DEVICE_PTX
    asm("mul.rn.f32 %0, %0, %1;" : "+f"(score) : "f"(scale));
    return score;
#else
#pragma OPENCL FP_CONTRACT OFF
    return score * scale;
#endif
}

INLINE intv rows_of(Block b, int r) {
    intv rows;
    BY_LANE(int, rows, b.row + ROW_AT(r) + lane)
    return rows;
}

INLINE void scale_and_mask(Block b, Step step, SCORE_SPACE realv *scores, int count) {
    const AttentionShape *p = b.c->shape;
    if (SCALES_FIRST)
        EACH_SCORE(r, j, count) scores[SCORE(r, j)] = scaled(scores[SCORE(r, j)], b.c->factors.scale);
#ifdef BIAS
    global const STORAGE(BIAS) *head = (global const STORAGE(BIAS) *)b.c->bias + step.column * BIAS_STEP +
                                       offset_of(&p->bias, b.tile->batch, PASS == KEYS ? step.head : b.tile->head, 0);
    EACH_SCORE(r, j, count) {
        realv bias = 0.0f;
        if (step.column + COLUMN_AT(j) < p->columns)
            BY_LANE(float, bias, LOAD(BIAS, 1, head + INSIDE_ROW(b, r, lane) * p->bias.row + COLUMN_AT(j) * BIAS_STEP))
        scores[SCORE(r, j)] = bias == -INFINITY ? bias : scores[SCORE(r, j)] + bias;
    }
#endif
    if (!is_partial(p, b.row, b.rows, step)) return;
    intv first[OWN_ROWS], end[OWN_ROWS];
    EACH_ROW(r) {
        first[r] = rows_of(b, r) - p->diagonal - step.column - COLUMN_AT(0);
        end[r] = (PASS == KEYS ? (intv)p->columns : min(rows_of(b, r) + p->diagonal + 1, p->columns)) - step.column -
                 COLUMN_AT(0);
    }
    EACH_SCORE(r, j, count) {
        const int column = COLUMN_AT(j) - COLUMN_AT(0);
        if (PASS == KEYS) scores[SCORE(r, j)] = column < first[r] ? (realv)-INFINITY : scores[SCORE(r, j)];
        scores[SCORE(r, j)] = column >= end[r] ? (realv)-INFINITY : scores[SCORE(r, j)];
    }
}

INLINE uintv scrambled(uintv x) {
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

// 0, or the factor that makes up for dropout. It is a hash of the pair's place, so every pass finds the same.
INLINE realv kept(Block b, Step step, int r, int j) {
    const float dropout = b.c->factors.dropout;
    if (!DYNAMIC || !(dropout > 0.0f)) return 1.0f;
    const uintv row = VECTOR(as_uint, VEC)(rows_of(b, r)), column = step.column + COLUMN_AT(j);
    const uintv head = b.c->factors.seed + query_head(b.c->shape, b.tile, PASS == KEYS ? step.head : b.tile->head);
    const uintv bits =
        scrambled(scrambled(scrambled(head) + (PASS == KEYS ? column : row)) ^ scrambled(PASS == KEYS ? row : column));
    return VECTOR(convert_float, VEC)(bits >> 8) < dropout * 0x1p24f ? (realv)0.0f : (realv)(1.0f / (1.0f - dropout));
}

#define STATISTIC(c, name, tile, head, query) (c)->name[offset_of(&(c)->shape->name, (tile)->batch, head, query)]
#define PACKED(c, name, tile, head, query)                                                                         \
    (c)->name[(long)query_head((c)->shape, tile, head) * (PASS == KEYS ? (c)->shape->columns : (c)->shape->rows) + \
              (query)]

INLINE void begin_rows(Block b, Query queries[OWN_ROWS]) {
    EACH_ROW(r) {
        queries[r] = (Query){(realv)-INFINITY, (realv)0.0f, (realv)0.0f, (realv)0.0f};
        if (PASS != QUERIES) continue;
        BY_LANE(float, queries[r].greatest, STATISTIC(b.c, greatest, b.tile, b.tile->head, INSIDE_ROW(b, r, lane)))
        BY_LANE(float, queries[r].sum, STATISTIC(b.c, inverse_sum, b.tile, b.tile->head, INSIDE_ROW(b, r, lane)))
        BY_LANE(float, queries[r].delta, PACKED(b.c, delta, b.tile, b.tile->head, INSIDE_ROW(b, r, lane)))
        queries[r].greatest = base_of(queries[r].greatest), queries[r].delta *= b.c->factors.delta;
    }
}

// In the pass over keys the queries are columns, and their figures go through local memory with each step.
#define STEP_STATISTICS (PASS == KEYS ? 3 * TILE_N : 1)
INLINE void load_statistics(const Context *c, const RowTile *tile, Step step, local float *to, int item,
                            const int items) {
    if (PASS == KEYS) UNROLL for (int first = 0; first < TILE_N; first += items) {
        const int i = min(first + item, TILE_N - 1), query = min(step.column + i, c->shape->columns - 1);
        const float greatest = STATISTIC(c, greatest, tile, step.head, query), sum = STATISTIC(c, inverse_sum, tile, step.head, query);
        const float delta = PACKED(c, delta, tile, step.head, query) * c->factors.delta;
        if (first + item < TILE_N) to[i] = greatest == -INFINITY ? 0.0f : greatest, to[TILE_N + i] = sum, to[2 * TILE_N + i] = delta;
    }
}

// Turns scores into weights, and going backward dP into dS. Going forward, the outputs so far need `rescale`.
INLINE void weigh(Block b, Step step, Query queries[OWN_ROWS], local const float *statistics, SCORE_SPACE realv *scores,
                  SCORE_SPACE realv *gradients, int count, realv rescale[OWN_ROWS]) {
    scale_and_mask(b, step, scores, count);
#if PASS == FORWARD
    const float scale = SCALES_FIRST ? 1.0f : b.c->factors.scale;
    realv greatest[OWN_ROWS], sums[OWN_ROWS];
    EACH_ROW(r) greatest[r] = queries[r].greatest;
    EACH_SCORE(r, j, count) greatest[r] = LARGER(scores[SCORE(r, j)], greatest[r]);
    across_row(greatest, true, b.exchange);
    EACH_ROW(r) {
        rescale[r] = EXPONENTIAL(VEC, queries[r].greatest - base_of(greatest[r]), scale);
        queries[r].greatest = greatest[r], greatest[r] = base_of(greatest[r]), sums[r] = -0.0f;
    }
    EACH_SCORE(r, j, count) {
        const realv score = scores[SCORE(r, j)], weight = EXPONENTIAL(VEC, score - greatest[r], scale);
        sums[r] += weight;
        scores[SCORE(r, j)] = marked(score, weight * kept(b, step, r, j));
    }
    EACH_ROW(r) queries[r].sum = queries[r].sum * rescale[r] + sums[r];
#else
    EACH_SCORE(r, j, count) {
        local const float *own = statistics + COLUMN_AT(j);
        const Query query = PASS == KEYS ? (Query){(realv)own[0], (realv)own[TILE_N], (realv)own[2 * TILE_N]} : queries[r];
        const realv score = scores[SCORE(r, j)], keep = kept(b, step, r, j);
        const realv weight = EXPONENTIAL(VEC, score - query.greatest, 1.0f) * query.sum;
        const realv gradient = marked(score, weight * (gradients[SCORE(r, j)] * keep - query.delta));
        if (PASS == KEYS) scores[SCORE(r, j)] = marked(score, weight * keep);
        if (PASS == QUERIES && DYNAMIC) queries[r].peak = LARGER(fabs(gradient), queries[r].peak);
        gradients[SCORE(r, j)] = gradient;
    }
#endif
}

// Stores the rows' figures, and gives the factor of each row of each output.
INLINE void finish_rows(Block b, const Query queries[OWN_ROWS], realv factors[2][OWN_ROWS]) {
    const Context *c = b.c;
    const bool has_peaks = PASS == QUERIES && DYNAMIC;
    realv totals[OWN_ROWS];
    EACH_ROW(r) totals[r] = IS_BACKWARD ? queries[r].peak : queries[r].sum;
    if (!IS_BACKWARD || has_peaks) across_row(totals, IS_BACKWARD, b.exchange);
    EACH_ROW(r) {
        const realv inverse = totals[r] == 0.0f ? (realv)0.0f : 1.0f / totals[r];
        factors[0][r] = c->factors.outs[PASS == KEYS];
        factors[1][r] = IS_BACKWARD ? (realv)c->factors.outs[2] : inverse * c->factors.outs[0];
        float first[VEC], second[VEC];
        VSTORE(VEC, IS_BACKWARD ? totals[r] * c->factors.peak : scaled(queries[r].greatest, SCALES_FIRST ? 1.0f : c->factors.scale), first);
        VSTORE(VEC, inverse, second);
        for (int lane = 0; lane < VEC; lane++) {
            const int row = b.row + ROW_AT(r) + lane;
            if (COLUMN_AT(0) != 0 || b.tile->slice != 0 || row >= c->shape->rows) continue;
            if (has_peaks) PACKED(c, peaks, b.tile, b.tile->head, row) = first[lane];
            if (IS_BACKWARD || !c->greatest) continue;
            STATISTIC(c, greatest, b.tile, b.tile->head, row) = first[lane];
            STATISTIC(c, inverse_sum, b.tile, b.tile->head, row) = second[lane];
        }
    }
}
