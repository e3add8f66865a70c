// Attention's three passes have one shape. A work-group keeps TILE_M rows of one head resident, and streams the other
// side past them, TILE_N columns at a step. GEMMs make the step's scores, and further GEMMs weigh the streamed
// operands by them. No two work-groups add to one output, so the bits repeat.
//
//   PASS      rows     resident  streamed  scores       gradients     outs[0]      outs[1]
//   FORWARD   queries  Q         K, V      P = Q K^T                               O += P V
//   QUERIES   queries  Q, dO     K, V      P = Q K^T    dS = dO V^T   dQ += dS K
//   KEYS      keys     K, V      Q, dO     P = K Q^T    dS = V dO^T   dK += dS Q   dV += P dO
//
// Of each pair, the first has the keys' head size and the second the values'. Outputs too wide for the registers are
// made in SLICES, of HEAD_SLICE and VALUE_SLICE columns.
// Compile time: those, and DATA, THREADS, BIAS (its type, if there is one) and DYNAMIC (the factors lie in memory).
#define FORWARD 0
#define QUERIES 1
#define KEYS 2
#define IS_BACKWARD (PASS != FORWARD)
#define WRITES(out) ((out) == 0 ? IS_BACKWARD : PASS != QUERIES)
#define SLICE(out) ((out) == 0 ? HEAD_SLICE : VALUE_SLICE)

typedef STORAGE(DATA) Element;

// In elements. Only the bias has columns that are not adjacent.
typedef struct {
    long batch, head, row, column;
} HeadStrides;

typedef struct {
    HeadStrides resident[2], streamed[2], outs[2], bias, greatest, inverse_sum;
    Divisor row_tiles, heads, group;  // `group` query heads share a key head
    int batches, rows, columns, sizes[2];
    int diagonal;  // query i sees the keys up to i + diagonal
    uint units, are_paired;
} AttentionShape;

typedef struct {
    const AttentionShape *shape;
    global const Element *resident[2], *streamed[2];
    global Element *outs[2];
    global const uchar *bias;
    global float *greatest, *inverse_sum;  // may be null going forward
    global float *delta, *peaks;           // packed: each query's sum of dO O, and its greatest |dS|
    AttentionFactors factors;
} Context;

#define ATTENTION_PARAMETERS                                                                             \
    AttentionShape shape, BUFFER_OFFSET(resident0), BUFFER_OFFSET(resident1), BUFFER_OFFSET(streamed0),  \
        BUFFER_OFFSET(streamed1), BUFFER_OFFSET(out0), BUFFER_OFFSET(out1), BUFFER_OFFSET(bias),         \
        BUFFER_OFFSET(greatest), BUFFER_OFFSET(inverse_sum), BUFFER_OFFSET(delta), BUFFER_OFFSET(peaks), \
        BUFFER_OFFSET(factors), float scale

#if DYNAMIC
#define FACTORS *AT(AttentionFactors, factors)
#else
#define FACTORS {scale, 1.0f, 0.0f, {IS_BACKWARD ? scale : 1.0f, scale, 1.0f}, 0.0f, 0}
#endif
#define CONTEXT                                        \
    {&shape,                                           \
     {AT(Element, resident0), AT(Element, resident1)}, \
     {AT(Element, streamed0), AT(Element, streamed1)}, \
     {AT(Element, out0), AT(Element, out1)},           \
     AT(uchar, bias),                                  \
     AT(float, greatest),                              \
     AT(float, inverse_sum),                           \
     AT(float, delta),                                 \
     AT(float, peaks),                                 \
     FACTORS}

typedef struct {
    int batch, head, row, slice;
    int first, end;  // of the columns that some row sees
    int steps;       // through all the heads that are streamed
} RowTile;

typedef struct {
    int head, column;
} Step;

// With ADDS_DQ, so many work-groups keep to each head.
#define PARTS(p) ((uint)get_num_groups(0) / ((p)->batches * (uint)(p)->heads.value))

// A work-group takes unit after unit. Under a causal mask a unit is a long tile and a short one, so that all take as
// long. Neighbouring units share a head, whose streamed operands then stay in the cache.
INLINE bool locate_tile(const AttentionShape *p, uint turn, RowTile *tile) {
#ifdef ADDS_DQ
    const uint own = get_group_id(0) % PARTS(p) + (turn >> p->are_paired) * PARTS(p);
    const uint unit = own < p->row_tiles.value ? get_group_id(0) / PARTS(p) * p->row_tiles.value + own : p->units;
#else
    const uint unit = get_group_id(0) + (turn >> p->are_paired) * get_num_groups(0);
#endif
    index_t rest = unit / SLICES;
    const int number = divmod(&rest, p->row_tiles);
    tile->slice = unit % SLICES;
    tile->row = TILE_M * (turn & p->are_paired ? 2 * (int)p->row_tiles.value - 1 - number : number);
    tile->head = divmod(&rest, p->heads);
    tile->batch = rest;
    tile->first = PASS == KEYS ? max(tile->row - p->diagonal, 0) : 0;
    tile->end = PASS == KEYS ? p->columns : min(min(tile->row + TILE_M, p->rows) + p->diagonal, p->columns);
    const uint seen = tile->row < p->rows ? max(tile->end - tile->first, 0) : 0;
    tile->steps = (seen + TILE_N - 1) / TILE_N * (PASS == KEYS ? (int)p->group.value : 1);
    return unit < p->units;
}

#define FOR_EACH_ROW_TILE(p, tile) \
    RowTile tile;                  \
    _Pragma("nounroll") for (uint turn = 0; locate_tile(p, turn, &tile); turn++)

INLINE Step first_step(const AttentionShape *p, const RowTile *tile) {
    return (Step){PASS == KEYS ? tile->head * (int)p->group.value : quotient(tile->head, p->group), tile->first};
}

INLINE Step next_step(const RowTile *tile, Step step) {
    const bool wraps = PASS == KEYS && step.column + TILE_N >= tile->end;
    return (Step){step.head + wraps, wraps ? tile->first : step.column + TILE_N};
}

INLINE long offset_of(const HeadStrides *strides, int batch, int head, int row) {
    return batch * strides->batch + head * strides->head + row * strides->row;
}

#define RESIDENT_ROW(c, tile, x, at) \
    ((c)->resident[x] + offset_of((c)->shape->resident + (x), (tile)->batch, (tile)->head, at))
#define STREAMED_ROW(c, tile, step, x) \
    ((c)->streamed[x] + offset_of((c)->shape->streamed + (x), (tile)->batch, (step).head, (step).column))
#define OUT_ROW(c, tile, x, at) ((c)->outs[x] + offset_of((c)->shape->outs + (x), (tile)->batch, (tile)->head, at))

// The number of a query's head among all batches' heads.
INLINE int query_head(const AttentionShape *p, const RowTile *tile, int head) {
    return tile->batch * (int)p->heads.value * (PASS == KEYS ? (int)p->group.value : 1) + head;
}

// Whether one of these rows fails to see one of the step's columns, whatever the bias holds.
INLINE bool is_partial(const AttentionShape *p, int row, int rows, Step step) {
    const bool crosses =
        PASS == KEYS ? step.column + p->diagonal < row + rows - 1 : step.column + TILE_N - 1 > row + p->diagonal;
    return crosses | (step.column + TILE_N > p->columns);
}
