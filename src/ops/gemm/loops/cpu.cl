// The loop for CPUs. One work-item owns a tile. For each TILE_K of depth it packs both operands into panels that fit
// the cache, and runs over them with a block of BLOCK_M rows by two vectors of sums in registers.
// Compile time: WIDTH (floats in a vector); TILE_M, TILE_N and TILE_K, the most that a tile may have; X_ALONG_DEPTH.
#define BLOCK_M (WIDTH * 3 / 4)
#define BLOCK_N (2 * WIDTH)

typedef FLOATS(WIDTH) Vector;
typedef VECTOR(uint, WIDTH) Words;

// The positions along one index. `steps` holds, for each vector of them, the distance between its elements if that is
// even enough for a vector access (1 or 2), and otherwise 0.
#define TABLE_LENGTH (TILE_M + TILE_N + TILE_K)
typedef struct {
    index_t offsets[TABLE_LENGTH];
    uint coordinates[TABLE_LENGTH];
    int steps[TABLE_LENGTH];
} Table;

#define FILL_TABLE(table, count, spacing, position_of_i)         \
    for (int i = 0; i < (count) + 2 * WIDTH; i++) {              \
        const Position position = position_of_i;                 \
        (table)->offsets[i] = position.offset;                   \
        (table)->coordinates[i] = position.coordinates;          \
    }                                                            \
    for (int i = 0; i < (count) + WIDTH; i += spacing) (table)->steps[i] = step_at((table)->offsets + i);

INLINE int step_at(local const index_t *offsets) {
    const index_t step = offsets[1] - offsets[0];
    bool even = step == 1 || step == 2;
    UNROLL for (int i = 2; i < WIDTH; i++) even &= offsets[i] - offsets[0] == i * step;
    return even ? step : 0;
}

// X_gather loads the vector at entry i of `along`, for entry j of `across`.
#define DEFINE_GATHER(X, number)                                                                                    \
    INLINE Vector X##_gather(const Contraction *c, global const Element *operand, local const Table *along, int i,  \
                             local const Table *across, int j) {                                                    \
        const index_t base = across->offsets[j], start = base + along->offsets[i], last = c->spans[number] - 1;     \
        const int step = along->steps[i];                                                                           \
        Vector value;                                                                                               \
        if (step == 1 && (!X##_WINDOWED || (start >= 0 && start + WIDTH - 1 <= last))) {                            \
            value = LOAD(DATA, WIDTH, operand + start);                                                             \
        } else if (step == 2 && start >= 0 && start + 2 * WIDTH - 1 <= last) {                                      \
            value =                                                                                                 \
                (Vector)(LOAD(DATA, WIDTH, operand + start).even, LOAD(DATA, WIDTH, operand + start + WIDTH).even); \
        } else {                                                                                                    \
            UNROLL for (int lane = 0; lane < WIDTH; lane++) {                                                       \
                const index_t offset = base + along->offsets[i + lane];                                             \
                ((float *)&value)[lane] =                                                                           \
                    LOAD(DATA, 1, operand + (X##_WINDOWED && (ulong)offset > last ? 0 : offset));                   \
            }                                                                                                       \
        }                                                                                                           \
        if (!X##_WINDOWED) return value;                                                                            \
        const Words coordinates = VLOAD(WIDTH, along->coordinates + i) + across->coordinates[j];                    \
        return VECTOR(as_float, WIDTH)(VECTOR(as_int, WIDTH)(value) & IN_IMAGE(c, coordinates));                    \
    }
DEFINE_GATHER(A, 0)
DEFINE_GATHER(B, 1)

// A is only ever broadcast, so its panel keeps the orientation that it has in memory.
#if A_ALONG_DEPTH
#define A_PITCH (TILE_K + WIDTH)  // keeps a block's rows out of each other's cache sets
#define A_BLOCK (BLOCK_M * A_PITCH)
#define A_AT(i, k) ((i) * A_PITCH + (k))
#else
#define A_BLOCK (WIDTH * (TILE_K + 2))
#define A_AT(i, k) ((k) * WIDTH + (i))
#endif
#define B_BLOCK (2 * TILE_K + 2)  // in vectors

INLINE void pack_a(const Contraction *c, global const Element *a, local const Table *outer, int rows,
                   local const Table *depths, int depth, local float *panel) {
#if A_ALONG_DEPTH
    for (int i = 0; i < (rows + BLOCK_M - 1) / BLOCK_M * BLOCK_M; i++)
        for (int k = 0; k < depth; k += WIDTH)
            *(local Vector *)(panel + A_AT(i, k)) = A_gather(c, a, depths, k, outer, i);
#else
    for (int k = 0; k < depth; k++) {
        local float *to = panel + A_AT(0, k);
        for (int i = 0; i < rows; i += BLOCK_M, to += A_BLOCK)
            *(local Vector *)to = A_gather(c, a, outer, i, depths, k);
    }
#endif
}

INLINE void pack_b(const Contraction *c, global const Element *b, local const Table *outer, int columns,
                   local const Table *depths, int depth, local Vector *panel) {
    const int vectors = (columns + BLOCK_N - 1) / BLOCK_N * 2;
#if B_ALONG_DEPTH
    for (int j = 0; j < vectors; j++) {
        for (int k = 0; k < depth; k += WIDTH) {
            Vector square[WIDTH], next[WIDTH];
            UNROLL for (int i = 0; i < WIDTH; i++) square[i] = B_gather(c, b, depths, k, outer, j * WIDTH + i);
            // Dealing out even and odd elements log2(WIDTH) times transposes the square.
            UNROLL for (int round = 1; round < WIDTH; round *= 2) {
                UNROLL for (int i = 0; i < WIDTH / 2; i++) {
                    next[i] = (Vector)(square[2 * i].even, square[2 * i + 1].even);
                    next[i + WIDTH / 2] = (Vector)(square[2 * i].odd, square[2 * i + 1].odd);
                }
                UNROLL for (int i = 0; i < WIDTH; i++) square[i] = next[i];
            }
            UNROLL for (int i = 0; i < WIDTH; i++) panel[j / 2 * B_BLOCK + 2 * (k + i) + j % 2] = square[i];
        }
    }
#else
    for (int k = 0; k < depth; k++)
        for (uint j = 0; j < vectors; j++)
            panel[j / 2 * B_BLOCK + 2 * k + j % 2] = B_gather(c, b, outer, j * WIDTH, depths, k);
#endif
}

#define SUMS_PITCH (TILE_N / WIDTH)

INLINE void multiply(local const float *a, local const Vector *b, int depth, bool is_first, local Vector *sums) {
    Vector left[BLOCK_M], right[BLOCK_M];
    UNROLL for (int i = 0; i < BLOCK_M; i++) left[i] = right[i] = 0.0f;
    _Pragma("unroll 4") for (long k = 0; k < depth; k++) {
        UNROLL for (int i = 0; i < BLOCK_M; i++) {
            const Vector factor = a[A_AT(i, k)];
            left[i] += factor * b[2 * k];
            right[i] += factor * b[2 * k + 1];
        }
    }
    if (!is_first)
        UNROLL for (int i = 0; i < BLOCK_M; i++) left[i] += sums[i * SUMS_PITCH], right[i] += sums[i * SUMS_PITCH + 1];
    UNROLL for (int i = 0; i < BLOCK_M; i++) sums[i * SUMS_PITCH] = left[i], sums[i * SUMS_PITCH + 1] = right[i];
}

INLINE void store_row(const Contraction *c, const Tile *tile, const Epilogue *epilogue, local const Table *places,
                      int row, int columns, local const float *sums) {
    const index_t start = tile->out + out_row(c, row);
    for (int j = 0; j < columns; j += WIDTH) {
        if (OUT_VEC > 1 && places->steps[j] == 1 && j + WIDTH <= columns) {
            finish(epilogue, *(local const Sums *)(sums + j), start + places->offsets[j],
                   CHANNEL_AND_PIXEL(c, tile->group, row, tile->column + j));
            continue;
        }
        _Pragma("nounroll") for (int one = j; one < j + WIDTH && one < columns; one++)
            finish_one(epilogue, sums[one], start + places->offsets[one],
                       CHANNEL_AND_PIXEL(c, tile->group, row, tile->column + one));
    }
}

KERNEL(1) cpu_product(CONTRACTION_PARAMETERS) {
    local float a_panel[TILE_M / BLOCK_M * A_BLOCK] __attribute__((aligned(64)));
    local Vector b_panel[TILE_N / BLOCK_N * B_BLOCK], sums[TILE_M * SUMS_PITCH];
    local Table a_outer, b_outer, a_depths, b_depths, places;
    const Contraction *c = &contraction;
    const Epilogue epilogue = EPILOGUE;
    const Tile tile = own_tile(c);
    const int rows = min(c->rows.tile, c->rows.count - tile.row),
              columns = min(c->columns.tile, c->columns.count - tile.column);
    FILL_TABLE(&a_outer, rows, BLOCK_M, A_outer(c, &tile, i, 1))
    FILL_TABLE(&b_outer, columns, WIDTH, B_outer(c, &tile, i, 1))
    FILL_TABLE(&places, columns, WIDTH, ((Position){out_column(c, tile.column + i), 0}))

    for (int first = tile.depth; first < tile.depth_end; first += TILE_K) {
        const int depth = min(TILE_K, tile.depth_end - first), last = c->depth.count - 1;
        FILL_TABLE(&a_depths, depth, WIDTH, A_depth(c, first + i < last ? first + i : last))
        FILL_TABLE(&b_depths, depth, WIDTH, B_depth(c, first + i < last ? first + i : last))
        pack_a(c, AT(Element, a), &a_outer, rows, &a_depths, depth, a_panel);
        pack_b(c, AT(Element, b), &b_outer, columns, &b_depths, depth, b_panel);
        for (int i = 0; i < rows; i += BLOCK_M) {
            for (int j = 0; j < columns; j += BLOCK_N)
                multiply(a_panel + i / BLOCK_M * A_BLOCK, b_panel + j / BLOCK_N * B_BLOCK, depth, first == tile.depth,
                         sums + i * SUMS_PITCH + j / WIDTH);
            if (first + depth < tile.depth_end) continue;
            for (int row = i; row < i + BLOCK_M && row < rows; row++)
                store_row(c, &tile, &epilogue, &places, tile.row + row, columns,
                          (local const float *)(sums + row * SUMS_PITCH));
        }
    }
}
