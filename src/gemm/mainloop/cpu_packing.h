// How the loop for CPUs reads its operands: where each vector lies, and the packed forms that the micro-kernel reads.
// Compile time: X_K_MAJOR.
typedef VECTOR(int, WIDTH) Mask;
typedef VECTOR(uint, WIDTH) Words;
#if INDEX_64
typedef VECTOR(long, WIDTH) Indices;
#else
typedef Mask Indices;
#endif

#define COUNTING_8 0, 1, 2, 3, 4, 5, 6, 7
#define COUNTING_16 COUNTING_8, 8, 9, 10, 11, 12, 13, 14, 15
#define COUNTING ((Indices)(JOIN(COUNTING_, WIDTH)))

// WIDTH successive positions along an index. If `step` is 1 or 2 they lie that far apart, but for one `jump`, as at the
// end of a row; vector loads then read from `low` to `high` beyond a base. Otherwise it is 0.
typedef struct {
    union {
        Indices all;
        index_t of[WIDTH];
    } offsets;
    union {
        Words all;
        uint of[WIDTH];
    } coordinates;
    Mask has_jumped;
    index_t jump, low, high;
    int step;
} Run;

INLINE void classify(local Run *run) {
    local const index_t *at = run->offsets.of;
    const int step = at[1] - at[0] == 2 || (at[1] - at[0] != 1 && at[2] - at[1] == 2) ? 2 : 1;
    const Indices excess = run->offsets.all - at[0] - COUNTING * (index_t)step;
    const index_t jump = at[WIDTH - 1] - at[0] - (WIDTH - 1) * step;
    run->step = all((excess == 0) | (excess == jump)) ? step : 0;
    run->has_jumped = VECTOR(convert_int, WIDTH)(excess != 0);
    run->jump = jump, run->low = at[0] + min(jump, (index_t)0);
    run->high = at[0] + max(jump, (index_t)0) + WIDTH * step;
}

// Completes a run that lies within one mode, from its first position.
INLINE void straighten(local Run *run, index_t stride, uint move) {
    const index_t first = run->offsets.of[0];
    run->offsets.all = first + COUNTING * stride;
    run->coordinates.all = run->coordinates.of[0] + VECTOR(convert_uint, WIDTH)(COUNTING) * move;
    run->step = stride == 1 || stride == 2 ? stride : 0;
    run->jump = 0, run->low = first, run->high = first + WIDTH * run->step;
}

// Fills runs for `length` positions of an index from `start` on, one for every `spacing`. `side` picks the index's
// strides, and `position_of_i` counts from `start`.
#define FILL_RUNS(runs, length, spacing, index, side, start, position_of_i)                                    \
    EACH(int from = 0; from < (length); from += spacing) {                                                     \
        local Run *run = (runs) + from / (spacing);                                                            \
        index_t rest = (start) + from;                                                                         \
        const bool is_straight = divmod(&rest, c->index.bases[0]) <= c->index.bases[0].value - WIDTH &&        \
                                 (start) + from <= c->index.count - WIDTH;                                     \
        EACH(int i = from; i < from + (is_straight ? 1 : WIDTH); i++) {                                        \
            const Position position = position_of_i;                                                           \
            run->offsets.of[i - from] = position.offset, run->coordinates.of[i - from] = position.coordinates; \
        }                                                                                                      \
        if (is_straight) straighten(run, c->index.strides[side][0], c->index.coordinates[0]);                  \
        else classify(run);                                                                                    \
    }

INLINE Position position_in(local const Run *run, int i) {
    const Position position = {run->offsets.of[i], run->coordinates.of[i]};
    return position;
}

INLINE Vector load_every(int step, global const Element *from) {
    const Vector first = LOAD(DATA, WIDTH, from);
    return step == 1 ? first : (Vector)(first.even, LOAD(DATA, WIDTH, from + WIDTH).even);
}

// X_gather loads the vector of a run, at one position of the operand's other index.
#define DEFINE_GATHER(X, number)                                                                                     \
    INLINE Vector X##_gather(const Contraction *c, global const Element *operand, const Run *run, Position across) { \
        const index_t base = across.offset, span = c->spans[number];                                                 \
        Vector value;                                                                                                \
        if (run->step > 0 && base + run->low >= 0 && base + run->high <= span) {                                     \
            global const Element *from = operand + (base + run->offsets.of[0]);                                      \
            value = load_every(run->step, from);                                                                     \
            if (run->jump != 0) value = run->has_jumped ? load_every(run->step, from + run->jump) : value;           \
        } else {                                                                                                     \
            UNROLL for (int lane = 0; lane < WIDTH; lane++) {                                                        \
                const index_t offset = base + run->offsets.of[lane];                                                 \
                const bool is_outside = X##_WINDOWED && (ulong)offset >= span;                                       \
                ((float *)&value)[lane] = LOAD(DATA, 1, operand + (is_outside ? 0 : offset));                        \
            }                                                                                                        \
        }                                                                                                            \
        if (!X##_WINDOWED) return value;                                                                             \
        const Words coordinates = run->coordinates.all + across.coordinates;                                         \
        return VECTOR(as_float, WIDTH)(VECTOR(as_int, WIDTH)(value) & IN_IMAGE(c, coordinates));                     \
    }
DEFINE_GATHER(A, 0)
DEFINE_GATHER(B, 1)

// Gathers a run at the first `count` positions of another, into vectors that are `pitch` floats apart.
#define GATHER_ALL(X, operand, run, across, count, to, pitch)                                                  \
    if (!X##_WINDOWED && (run)->step == 1 && (run)->jump == 0) {                                               \
        global const Element *from = operand + (run)->low;                                                     \
        UNROLL for (int i = 0; i < count; i++) {                                                               \
            UNALIGNED(local, Vector, to + i * (pitch)) = LOAD(DATA, WIDTH, from + (across)->offsets.of[i]);    \
        }                                                                                                      \
    } else {                                                                                                   \
        const Run own = *(run);                                                                                \
        EACH(int i = 0; i < count; i++)                                                                        \
            UNALIGNED(local, Vector, to + i * (pitch)) = X##_gather(c, operand, &own, position_in(across, i)); \
    }

#define VECTORS(count) (((count) + WIDTH - 1) / WIDTH)

// A is only ever broadcast, so each WIDTH of a block's K keeps the orientation that it has in memory.
#define A_PIECE (BLOCK_M * WIDTH)
#define A_AT(i, kk) (A_K_MAJOR ? (i) * WIDTH + (kk) : (kk) * BLOCK_M + (i))
#define A_BLOCK(k) (VECTORS(k) * A_PIECE + WIDTH)

INLINE void pack_a(const Contraction *c, global const Element *a, local const Run *outer, int blocks,
                   local const Run *ks, int k, local float *panel) {
#if A_K_MAJOR
    EACH(int block = 0; block < blocks; block++, panel += A_BLOCK(k))
        EACH(int kk = 0; kk < VECTORS(k); kk++)
            GATHER_ALL(A, a, ks + kk, outer + block, BLOCK_M, panel + kk * A_PIECE, WIDTH)
#else  // each store runs over the start of the next
    EACH(int kk = 0; kk < VECTORS(k); kk++, panel += A_PIECE)
        EACH(int block = 0; block < blocks; block++)
            GATHER_ALL(A, a, outer + block, ks + kk, WIDTH, panel + block * A_BLOCK(k), BLOCK_M)
#endif
}

// One of the two vectors of a strip of B, which are interleaved.
INLINE void pack_b(const Contraction *c, global const Element *b, local const Run *outer, local const Run *ks, int k,
                   local Vector *strip) {
    EACH(int kk = 0; kk < VECTORS(k); kk++, strip += 2 * WIDTH) {
#if B_K_MAJOR
        Vector square[WIDTH];
        GATHER_ALL(B, b, ks + kk, outer, WIDTH, (local float *)strip, BLOCK_N)
    UNROLL for (int i = 0; i < WIDTH; i++) square[i] = strip[2 * i];
        transpose_square(square);
        UNROLL for (int i = 0; i < WIDTH; i++) strip[2 * i] = square[i];
#else
        GATHER_ALL(B, b, outer, ks + kk, WIDTH, (local float *)strip, BLOCK_N)
#endif
    }
}

// Asks for the end of run n, at the first `count` positions of another. Two short vectors share a cache line.
#define PREFETCH_RUN(data, runs, n, across, count)                                             \
    if ((n) % 2 == 1 || WIDTH > 8 || (runs)[n].step != 1) {                                    \
        const index_t end = (runs)[n].offsets.of[WIDTH - 1];                                   \
        UNROLL for (int i = 0; i < count; i++) PREFETCH(data + end + (across)->offsets.of[i]); \
    }

// The part of a strip of B that these runs of K hold.
INLINE void prefetch_b(global const Element *b, local const Run *outer, int vectors, local const Run *ks, int from,
                       int to) {
    EACH(int kk = from; kk < to; kk++)
        EACH(int v = 0; v < vectors; v++) {
#if B_K_MAJOR
        PREFETCH_RUN(b, ks, kk, outer + v, WIDTH)
#else
            PREFETCH_RUN(b, outer, v, ks + kk, WIDTH)
#endif
        }
}
