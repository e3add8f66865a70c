// Reads and writes one row of a small block of an image, for the depthwise and Winograd kernels. Needs epilogue.h.
// Each value is a Lane of LANES floats: of successive channels if ALONG_CHANNELS, or else of successive blocks.
// Compile time: those two; DATA; BLOCK_W, the columns of a block of the target, and TARGET_VEC, the floats in one
// access to them. DEFINE_READ makes a function that fills line[j] with column `block * STEP + FIRST + j`, or with 0
// outside the plane. For a CPU it also makes name##_safely, which has no branch, and name##_is_safe, which tells
// whether that may read a range of existing rows. write_line exists where OUT_VEC holds whole lanes.
typedef FLOATS(LANES) Lane;
typedef global const STORAGE(DATA) *Input;

#define CHANNEL_LANES (ALONG_CHANNELS ? LANES : 1)
#define BLOCK_LANES (ALONG_CHANNELS ? 1 : LANES)

typedef union {
    Lane whole;
    float each[LANES];
} Lanes;

typedef struct {
    index_t image, channel, depth, row, column;
} Strides;

typedef struct {
    index_t depth, height, width, extent;
    Strides stride;
} Grid;

typedef VECTOR(int, LANES) Mask;

INLINE Lane masked(Lane value, Mask mask) { return VECTOR(as_float, LANES)(VECTOR(as_int, LANES)(value) & mask); }

INLINE index_t plane_at(const Grid *grid, index_t image, index_t channel, index_t depth) {
    return image * grid->stride.image + channel * grid->stride.channel + depth * grid->stride.depth;
}

// On a CPU the accesses branch, and unrolled they would crowd the arithmetic out of the registers.
#if DEVICE_CPU
#define EACH_LINE(i, count) _Pragma("nounroll") for (int i = 0; i < (count); i++)
#else
#define EACH_LINE(i, count) UNROLL for (int i = 0; i < (count); i++)
#endif

#define PIECE(N)               \
    union {                    \
        FLOATS(N) whole;       \
        Lane lanes[N / LANES]; \
    }

#if BLOCK_LANES == 1
// The block's own columns come BODY floats at a time and the others EDGE at a time; each piece is wholly inside the
// plane or wholly outside. Addresses are clamped rather than branched round, so that all loads are in flight together.
#define READ_PIECE(N, FIRST, STEP)                                                                             \
    {                                                                                                          \
        const index_t column = block * STEP + j, nearest = clamp(column, (index_t)0, grid->width - N / LANES); \
        PIECE(N) piece = {LOAD(DATA, N, start + nearest * grid->stride.column)};                               \
        if (nearest != column || nearest_row != row) piece.whole = 0.0f;                                       \
        UNROLL for (int i = 0; i < N / LANES; i++) line[j - (FIRST) + i] = piece.lanes[i];                     \
    }
#define DEFINE_READ(name, FIRST, SPAN, STEP, BODY, EDGE)                                                           \
    INLINE bool name##_is_safe(const Grid *grid, index_t plane, index_t top, index_t bottom, index_t block) {      \
        return block * STEP + FIRST >= 0 && block * STEP + FIRST + SPAN <= grid->width;                            \
    }                                                                                                              \
    INLINE void name##_safely(Lane *line, Input row, const Grid *grid, index_t block, bool exists) {               \
        const long stride = grid->stride.column;                                                                   \
        UNROLL for (int j = 0; j < SPAN; j++) {                                                                    \
            line[j] = masked(LOAD(DATA, LANES, row + (block * STEP + FIRST) * stride + j * stride), -(int)exists); \
        }                                                                                                          \
    }                                                                                                              \
    INLINE void name(Lane *line, Input data, const Grid *grid, index_t plane, index_t row, index_t block) {        \
        const index_t nearest_row = clamp(row, (index_t)0, grid->height - 1);                                      \
        const Input start = data + (plane + nearest_row * grid->stride.row);                                       \
        UNROLL for (int j = FIRST; j < FIRST + SPAN; j += EDGE / LANES) {                                          \
            if (j < 0 || j >= STEP) READ_PIECE(EDGE, FIRST, STEP)                                                  \
            else if (j % (BODY / LANES) == 0) READ_PIECE(BODY, FIRST, STEP)                                        \
        }                                                                                                          \
    }

// The value, or 0 if the block's column c is outside the grid.
INLINE Lane if_in_target(Lane value, const Grid *grid, index_t block, int c) {
    const int piece = c - c % (TARGET_VEC / LANES);
    return piece == 0 || block * BLOCK_W + piece < grid->width ? value : (Lane)0.0f;
}

#if OUT_VEC >= LANES
INLINE void write_line(const Epilogue *e, const Lane *line, const Grid *grid, index_t start, index_t block,
                       index_t channel) {
    UNROLL for (int j = 0; j < BLOCK_W; j += OUT_VEC / LANES) {
        PIECE(OUT_VEC) piece;
        UNROLL for (int i = 0; i < OUT_VEC / LANES; i++) piece.lanes[i] = line[j + i];
        const index_t column = block * BLOCK_W + j;
        if (j == 0 || column < grid->width) finish(e, piece.whole, start + column * grid->stride.column, channel, 0);
    }
}
#endif

#else
// A CPU's vectors lie along a row, with STEP 1, 2 or 4. They run over the row's ends and are masked; only at the two
// ends of the whole tensor are they gathered one element at a time.
constant int COUNTING[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

INLINE Lane if_inside(Lane value, const Grid *grid, int first_column, int step) {
    const Mask columns = VLOAD(LANES, COUNTING) * step + first_column;
    return masked(value, (columns >= 0) & (columns < (int)grid->width));
}

INLINE Lane if_in_target(Lane value, const Grid *grid, index_t block, int c) {
    return if_inside(value, grid, block * BLOCK_W + c, BLOCK_W);
}

INLINE Lane dealt(Lane first, Lane second, int is_odd) {
    return is_odd ? (Lane)(first.odd, second.odd) : (Lane)(first.even, second.even);
}

// Every STEP-th float from the j-th on. Those of one step share their loads: `load` gives the vector at an element.
#define EVERY(STEP, j, load)                                                 \
    (STEP == 1   ? load(j)                                                   \
     : STEP == 2 ? dealt(load(j & ~1), load((j & ~1) + LANES), j & 1)        \
                 : dealt(dealt(load(j & ~3), load((j & ~3) + LANES), j & 1), \
                         dealt(load((j & ~3) + 2 * LANES), load((j & ~3) + 3 * LANES), j & 1), j & 2))
#define FROM_ROW(i) LOAD(DATA, LANES, row + column + (i))
#define FROM_COPY(i) VLOAD(LANES, copy + (i))

#define DEFINE_READ(name, FIRST, SPAN, STEP, BODY, EDGE)                                                      \
    INLINE bool name##_is_safe(const Grid *grid, index_t plane, index_t top, index_t bottom, index_t block) { \
        const index_t start = plane + block * STEP + FIRST;                                                   \
        return start + top * grid->stride.row >= 0 &&                                                         \
               start + bottom * grid->stride.row + SPAN - 1 + LANES * STEP <= grid->extent;                   \
    }                                                                                                         \
    INLINE void name##_safely(Lane *line, Input row, const Grid *grid, index_t block, bool exists) {          \
        const index_t column = block * STEP + FIRST;                                                          \
        UNROLL for (int j = 0; j < SPAN; j++) {                                                               \
            line[j] = masked(if_inside(EVERY(STEP, j, FROM_ROW), grid, column + j, STEP), -(int)exists);      \
        }                                                                                                     \
    }                                                                                                         \
    INLINE void name(Lane *line, Input data, const Grid *grid, index_t plane, index_t row, index_t block) {   \
        if (row < 0 || row >= grid->height) {                                                                 \
            UNROLL for (int j = 0; j < SPAN; j++) line[j] = 0.0f;                                             \
        } else if (LIKELY(name##_is_safe(grid, plane, row, row, block))) {                                    \
            name##_safely(line, data + (plane + row * grid->stride.row), grid, block, true);                  \
        } else {                                                                                              \
            const index_t column = block * STEP + FIRST, start = plane + row * grid->stride.row + column;     \
            float copy[SPAN - 1 + LANES * STEP];                                                              \
            EACH_LINE(i, SPAN - 1 + LANES * STEP)                                                             \
                copy[i] = LOAD(DATA, 1, data + clamp(start + i, (index_t)0, grid->extent - 1));               \
            UNROLL for (int j = 0; j < SPAN; j++) {                                                           \
                line[j] = if_inside(EVERY(STEP, j, FROM_COPY), grid, column + j, STEP);                       \
            }                                                                                                 \
        }                                                                                                     \
    }

#if OUT_VEC >= LANES
DEFINE_FINISH(finish_8, refine_8, 8)
DEFINE_FINISH(finish_4, refine_4, 4)
DEFINE_FINISH(finish_2, refine_2, 2)

// Finishes the first `count` sums, in as few stores as will do.
INLINE void finish_first(const Epilogue *e, Lane sums, index_t count, index_t offset, index_t channel) {
    if (count >= LANES) {
        finish(e, sums, offset, channel, 0);
    } else if (count > 0) {
#if LANES == 16
        if (count & 8) finish_8(e, sums.lo, offset, channel, 0);
        const float8 eight = count & 8 ? sums.hi : sums.lo;
#else
        const float8 eight = sums;
#endif
        if (count & 4) finish_4(e, eight.lo, offset + (count & 8), channel, 0);
        const float4 four = count & 4 ? eight.hi : eight.lo;
        if (count & 2) finish_2(e, four.lo, offset + (count & 12), channel, 0);
        if (count & 1) finish_one(e, count & 2 ? four.z : four.x, offset + (count & 14), channel, 0);
    }
}

// The first or second half of two vectors' elements, interleaved.
INLINE Lane zipped(Lane even, Lane odd, int is_second) {
    Lane result;
    result.even = is_second ? even.hi : even.lo;
    result.odd = is_second ? odd.hi : odd.lo;
    return result;
}

// The vector of successive columns that starts j vectors into the line.
INLINE Lane in_order(const Lane *line, int j) {
#if BLOCK_W == 4
    return zipped(zipped(line[0], line[2], j & 2), zipped(line[1], line[3], j & 2), j & 1);
#elif BLOCK_W == 2
    return zipped(line[0], line[1], j);
#else
    return line[0];
#endif
}

INLINE void write_line(const Epilogue *e, const Lane *line, const Grid *grid, index_t start, index_t block,
                       index_t channel) {
    UNROLL for (int j = 0; j < BLOCK_W; j++) {
        const index_t column = block * BLOCK_W + j * LANES;
        finish_first(e, in_order(line, j), grid->width - column, start + column, channel);
    }
}
#endif
#endif
