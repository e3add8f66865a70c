// The product that every convolution and GEMM becomes:
//     out[group][row][column] = sum over depth of A[group][row][depth] * B[group][depth][column]
// Each of the three indices is a number of several digits, such as (x, y, image) or (tap x, tap y, channel), and each
// tensor has a stride for each digit. So the operands are read in place, in any layout and for any direction.
//
// One operand may be a window on a padded image. Its coordinates are linear in the digits too, so they are summed like
// offsets: packed in one word, a field to an axis, with a guard bit on top of each that shows the field's sign.
//
// Compile time: DATA; A_DIGITS, B_DIGITS and DEPTH_DIGITS (of rows, columns and depth); A_WINDOWED, B_WINDOWED;
// CHANNELS_ARE_ROWS. Run time: every length and stride, so a new shape needs no new program.
#define MAX_DIGITS 4

typedef STORAGE(DATA) Element;

typedef struct {
    Divisor bases[MAX_DIGITS - 1];
    long strides[2][MAX_DIGITS];  // rows: in A and out; columns: in B and out; depth: in A and B
    uint coordinates[MAX_DIGITS];
    int count;
    int tile;  // how much of it one work-group takes
} Index;

typedef struct {
    Index rows, columns, depth;
    long origins[2], spans[2];  // of A and B: the offset of index 0, and the elements that may be read
    long group_strides[3], split_stride;
    Divisor inner_tiles, outer_tiles, splits;  // the digits of a work-group's number; the rest is the group
    ushort rows_are_inner;
    // For the tensor-core loops, which would otherwise need too many kernels: the widest aligned vector of the output
    // (8, 4 or 1), and whether it is plain float sums whatever OUT says.
    uchar store_width, stores_raw;
    uint coordinate_origin, coordinate_limit, guard_bits;
} Contraction;

typedef struct {
    index_t first, second;
    uint coordinates;
} Located;

INLINE Located locate(const Index *index, index_t n, const int digits) {
    Located at = {0, 0, 0};
    UNROLL for (int i = 0; i < MAX_DIGITS; i++) {
        if (i >= digits) continue;
        const index_t digit = i == digits - 1 ? n : take_digit(&n, index->bases[i < MAX_DIGITS - 1 ? i : 0]);
        at.first += digit * (index_t)index->strides[0][i];
        at.second += digit * (index_t)index->strides[1][i];
        at.coordinates += (uint)digit * index->coordinates[i];
    }
    return at;
}

// What a work-group works on at one time.
typedef struct {
    int row, column, depth, depth_end, group;
    index_t out;  // the offset of its group and split
} Tile;

INLINE Tile tile_at(const Contraction *c, index_t n) {
    const int inner = take_digit(&n, c->inner_tiles), outer = take_digit(&n, c->outer_tiles);
    const int split = take_digit(&n, c->splits), depth = split * c->depth.tile;
    const Tile tile = {
        (c->rows_are_inner ? inner : outer) * c->rows.tile,
        (c->rows_are_inner ? outer : inner) * c->columns.tile,
        depth,
        depth + min(c->depth.tile, c->depth.count - depth),
        n,
        n * (index_t)c->group_strides[2] + split * (index_t)c->split_stride,
    };
    return tile;
}

INLINE Tile own_tile(const Contraction *c) { return tile_at(c, GROUP_ID); }

// An operand's element is at the sum of two positions: that of its outer index (row or column), and that of its depth.
typedef struct {
    index_t offset;
    uint coordinates;
} Position;

// X_outer takes an index within the tile. Past the edge it repeats the last `vector`, whose results are never stored.
#define DEFINE_POSITIONS(X, number, index, start, depth_offset)                                           \
    INLINE Position X##_outer(const Contraction *c, const Tile *tile, int i, int vector) {                \
        const Located at = locate(&c->index, min(tile->start + i, c->index.count - vector), X##_DIGITS);  \
        const index_t origin = (index_t)c->origins[number] + tile->group * (index_t)c->group_strides[number]; \
        const Position position = {origin + at.first, c->coordinate_origin + at.coordinates};             \
        return position;                                                                                  \
    }                                                                                                     \
    INLINE Position X##_depth(const Contraction *c, int depth) {                                          \
        const Located at = locate(&c->depth, depth, DEPTH_DIGITS);                                        \
        const Position position = {at.depth_offset, at.coordinates};                                      \
        return position;                                                                                  \
    }
DEFINE_POSITIONS(A, 0, rows, row, first)
DEFINE_POSITIONS(B, 1, columns, column, second)

// Whether summed coordinates, or each of a vector of them, lie in the image and not in its padding.
#define IN_IMAGE(c, sum) ((~((sum) & ((c)->coordinate_limit - (sum))) & (c)->guard_bits) == 0)
#define PRESENT(X, c, outer, depth) (!X##_WINDOWED || IN_IMAGE(c, (outer).coordinates + (depth).coordinates))

INLINE index_t out_row(const Contraction *c, int row) { return locate(&c->rows, row, A_DIGITS).second; }
INLINE index_t out_column(const Contraction *c, int column) { return locate(&c->columns, column, B_DIGITS).second; }

// The last two arguments of the epilogue's functions.
#if CHANNELS_ARE_ROWS
#define CHANNEL_AND_PIXEL(c, group, row, column) (group) * (c)->rows.count + (row), (column)
#else
#define CHANNEL_AND_PIXEL(c, group, row, column) (group) * (c)->columns.count + (column), (row)
#endif

#define CONTRACTION_PARAMETERS Contraction contraction, PLACE(skip), PLACE(a), PLACE(b), EPILOGUE_PARAMETERS
