// to = alpha * from + beta * to, where the two tensors' fastest axes differ.
// A work-group moves one tile. On each side a row is a run of consecutive elements: `from`'s rows are `to`'s columns.
// The iterator is over tiles, and gives the first element's offset in `to` and in `from`, then its column in each.
// Compile time: TO, FROM, PLAIN and FOR_TF32 (as in copy.cl), GROUP_SIZE, and on a GPU
//   ITEM_ELEMENTS          the most elements that a work-item moves
//   TO_VEC, FROM_VEC       elements in one access
//   TO_WRAPS, FROM_WRAPS   the tile's rows lie end to end, and an access may span several
typedef struct {
    Divisor tile_columns;
    long columns, pitch;
} Side;

INLINE int columns_in_tile(Side side, index_t first) {
    return (int)min((index_t)side.columns - first, (index_t)side.tile_columns.value);
}

#if FOR_TF32
#define PUT(N, value, pointer) STORE(TO, N, NEAREST_TF32(N, value), pointer)
#elif PLAIN
#define PUT(N, value, pointer) STORE(TO, N, value, pointer)
#else
#define PUT(N, value, pointer) BLEND(TO, N, value, alpha, beta, pointer)
#endif

#if DEVICE_CPU
// Three rounds of unzipping transpose an 8 x 8 block.
INLINE void transpose_block(float8 *rows) {
    UNROLL for (int round = 0; round < 3; round++) {
        float8 next[8];
        UNROLL for (int i = 0; i < 4; i++) {
            next[i] = (float8)(rows[2 * i].even, rows[2 * i + 1].even);
            next[i + 4] = (float8)(rows[2 * i].odd, rows[2 * i + 1].odd);
        }
        UNROLL for (int i = 0; i < 8; i++) rows[i] = next[i];
    }
}

KERNEL(1) transpose(TensorIterator tiles, BUFFER_OFFSET(to), BUFFER_OFFSET(from), Side to_side, Side from_side, float alpha, float beta) {
    const Offsets tile = offsets_at(&tiles, (index_t)GROUP_ID);
    global STORAGE(TO) *to = AT(STORAGE(TO), to) + tile.of[0];
    global const STORAGE(FROM) *from = AT(STORAGE(FROM), from) + tile.of[1];
    const int columns = columns_in_tile(to_side, tile.of[2]), rows = columns_in_tile(from_side, tile.of[3]);
    for (int row = 0; row < rows; row += 8) {
        int column = 0;
        for (; row + 8 <= rows && column + 8 <= columns; column += 8) {
            float8 block[8];
            UNROLL for (int i = 0; i < 8; i++) block[i] = LOAD(FROM, 8, from + (column + i) * from_side.pitch + row);
            transpose_block(block);
            UNROLL for (int i = 0; i < 8; i++) PUT(8, block[i], to + (row + i) * to_side.pitch + column);
        }
        for (int r = row; r < min(row + 8, rows); r++)
            for (int c = column; c < columns; c++)
                PUT(1, LOAD(FROM, 1, from + c * from_side.pitch + r), to + r * to_side.pitch + c);
    }
}
#else
// An odd pitch, and one more word after every 32, spread both the rows and the columns over the memory banks.
#define SKEW(index) ((index) + ((index) >> 5))
#define STAGED_FLOATS SKEW(GROUP_SIZE *ITEM_ELEMENTS + GROUP_SIZE / 4)

// One access: where it starts in the tile, and how its lanes lie in local memory.
typedef struct {
    bool is_inside;
    index_t offset;
    uint staged, column_step, row_step;
    int column, columns;
} Access;

INLINE Access access_at(Side side, int element, int rows, int columns, uint row_step, uint column_step) {
    index_t row = element;
    const int column = (int)divmod(&row, side.tile_columns);
    const bool is_inside = row < rows && column < columns;
    const Access access = {is_inside,
                           is_inside ? row * (index_t)side.pitch + column : 0,
                           row * row_step + column * column_step,
                           column_step,
                           row_step,
                           column,
                           columns};
    return access;
}

INLINE uint next_lane(Access *access, bool wraps) {
    const uint staged = access->staged;
    access->staged += access->column_step;
    if (wraps && ++access->column == access->columns) {
        access->column = 0;
        access->staged += access->row_step - access->columns * access->column_step;
    }
    return SKEW(staged);
}

KERNEL(GROUP_SIZE)
transpose(TensorIterator tiles, BUFFER_OFFSET(to), BUFFER_OFFSET(from), Side to_side, Side from_side, float alpha,
          float beta) {
    local float staged[STAGED_FLOATS];
    const Offsets tile = offsets_at(&tiles, (index_t)GROUP_ID);
    global STORAGE(TO) *to = AT(STORAGE(TO), to) + tile.of[0];
    global const STORAGE(FROM) *from = AT(STORAGE(FROM), from) + tile.of[1];
    const int to_columns = columns_in_tile(to_side, tile.of[2]), from_columns = columns_in_tile(from_side, tile.of[3]);
    const uint pitch = (uint)from_side.tile_columns.value | 1;
    const int item = get_local_id(0);

    // Every load is issued before the first is awaited; one outside the tile reads the tile's start instead.
    Access reads[ITEM_ELEMENTS / FROM_VEC];
    float loaded[ITEM_ELEMENTS];
    UNROLL for (int i = 0; i < ITEM_ELEMENTS / FROM_VEC; i++) {
        reads[i] = access_at(from_side, (i * GROUP_SIZE + item) * FROM_VEC, to_columns, from_columns, pitch, 1);
        VSTORE(FROM_VEC, LOAD(FROM, FROM_VEC, from + reads[i].offset), loaded + i * FROM_VEC);
    }
    UNROLL for (int i = 0; i < ITEM_ELEMENTS / FROM_VEC; i++) {
        if (!reads[i].is_inside) continue;
        UNROLL for (int lane = 0; lane < FROM_VEC; lane++)
            staged[next_lane(&reads[i], FROM_WRAPS)] = loaded[i * FROM_VEC + lane];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < ITEM_ELEMENTS / TO_VEC; i++) {
        Access write = access_at(to_side, (i * GROUP_SIZE + item) * TO_VEC, from_columns, to_columns, 1, pitch);
        if (!write.is_inside) continue;
        float lanes[TO_VEC];
        UNROLL for (int lane = 0; lane < TO_VEC; lane++) lanes[lane] = staged[next_lane(&write, TO_WRAPS)];
        PUT(TO_VEC, VLOAD(TO_VEC, lanes), to + write.offset);
    }
}
#endif
