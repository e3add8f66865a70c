// The GEMM that every convolution becomes:
//     out[group][row][column] = sum over K of A[group][row][K] * B[group][K][column]
// As in CuTe, each of the three indices has several modes, such as (x, y, image) or (tap x, tap y, channel), and each
// tensor has a stride for each mode. So the operands are read in place, in any layout and for any direction.
//
// One operand may be a window on a padded image. Its coordinates are linear in the modes too, so they are summed like
// offsets: packed in one word, a field to an axis, with a guard bit on top of each that shows the field's sign.
//
// Compile time: DATA; A_MODES, B_MODES and K_MODES (of rows, columns and K); A_WINDOWED, B_WINDOWED;
// CHANNELS_ARE_ROWS. Run time: every length and stride, so a new shape needs no new program.
#define MAX_MODES 4

typedef STORAGE(DATA) Element;

typedef struct {
    Divisor bases[MAX_MODES - 1];
    long strides[2][MAX_MODES];  // rows: in A and out; columns: in B and out; K: in A and B
    uint coordinates[MAX_MODES];
    int count;
    int tile;  // how much of it one work-group takes
} Index;

typedef struct {
    Index rows, columns, k;
    long origins[2], spans[2];  // of A and B: the offset of index 0, and the elements that may be read
    long group_strides[3], split_stride;
    Divisor inner_tiles, outer_tiles, splits;  // the modes of a work-group's number; the rest is the group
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

INLINE Located locate(const Index *index, index_t n, const int modes) {
    Located at = {0, 0, 0};
    UNROLL for (int i = 0; i < MAX_MODES; i++) {
        if (i >= modes) continue;
        const index_t coordinate = i == modes - 1 ? n : divmod(&n, index->bases[i < MAX_MODES - 1 ? i : 0]);
        at.first += coordinate * (index_t)index->strides[0][i];
        at.second += coordinate * (index_t)index->strides[1][i];
        at.coordinates += (uint)coordinate * index->coordinates[i];
    }
    return at;
}

// What a work-group works on at one time.
typedef struct {
    int row, column, k, k_end, group;
    index_t out;  // the offset of its group and split
} Tile;

INLINE Tile tile_at(const Contraction *c, index_t n) {
    const int inner = divmod(&n, c->inner_tiles), outer = divmod(&n, c->outer_tiles);
    const int split = divmod(&n, c->splits), k = split * c->k.tile;
    const Tile tile = {
        (c->rows_are_inner ? inner : outer) * c->rows.tile,
        (c->rows_are_inner ? outer : inner) * c->columns.tile,
        k,
        k + min(c->k.tile, c->k.count - k),
        n,
        n * (index_t)c->group_strides[2] + split * (index_t)c->split_stride,
    };
    return tile;
}

INLINE Tile own_tile(const Contraction *c) { return tile_at(c, GROUP_ID); }

// An operand's element is at the sum of two positions: that of its outer index (row or column), and that of its K.
typedef struct {
    index_t offset;
    uint coordinates;
} Position;

// X_outer takes an index within the tile. Past the edge it repeats the last `vector`, whose results are never stored.
#define DEFINE_POSITIONS(X, number, index, start, k_offset)                                           \
    INLINE Position X##_outer(const Contraction *c, const Tile *tile, int i, int vector) {                \
        const Located at = locate(&c->index, min(tile->start + i, c->index.count - vector), X##_MODES);  \
        const index_t origin = (index_t)c->origins[number] + tile->group * (index_t)c->group_strides[number]; \
        const Position position = {origin + at.first, c->coordinate_origin + at.coordinates};             \
        return position;                                                                                  \
    }                                                                                                     \
    INLINE Position X##_k(const Contraction *c, int k) {                                          \
        const Located at = locate(&c->k, k, K_MODES);                                        \
        const Position position = {at.k_offset, at.coordinates};                                      \
        return position;                                                                                  \
    }
DEFINE_POSITIONS(A, 0, rows, row, first)
DEFINE_POSITIONS(B, 1, columns, column, second)

// Whether summed coordinates, or each of a vector of them, lie in the image and not in its padding.
#define IN_IMAGE(c, sum) ((~((sum) & ((c)->coordinate_limit - (sum))) & (c)->guard_bits) == 0)
#define PRESENT(X, c, outer, k) (!X##_WINDOWED || IN_IMAGE(c, (outer).coordinates + (k).coordinates))

INLINE index_t out_row(const Contraction *c, int row) { return locate(&c->rows, row, A_MODES).second; }
INLINE index_t out_column(const Contraction *c, int column) { return locate(&c->columns, column, B_MODES).second; }

// The last two arguments of the epilogue's functions.
#if CHANNELS_ARE_ROWS
#define CHANNEL_AND_PIXEL(c, group, row, column) (group) * (c)->rows.count + (row), (column)
#else
#define CHANNEL_AND_PIXEL(c, group, row, column) (group) * (c)->columns.count + (column), (row)
#endif

#define CONTRACTION_PARAMETERS Contraction contraction, BUFFER_OFFSET(skip), BUFFER_OFFSET(a), BUFFER_OFFSET(b), EPILOGUE_PARAMETERS
