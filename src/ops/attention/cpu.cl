// Attention on a CPU. One work-item has a tile, as blocks of BLOCK_N rows, which are held transposed. It packs a step's
// operands as floats, and takes each block through the whole step while its scores are in the L1 cache.
// With ADDS_DQ, the pass over keys also adds up dQ, in a part of `dq` for each work-group of a head. That saves the two
// GEMMs that a pass over queries would repeat.
// Compile time: HEAD_PITCH and VALUE_PITCH, of the packed operands; IS_MASKED.
#define BLOCKS (TILE_M / BLOCK_N)
#define PITCH(x) ((x) == 0 ? HEAD_PITCH : VALUE_PITCH)
#define PART(x, base, scale) ((base) + (x) * HEAD_PITCH * (scale))

// Returns whether all is finite.
INLINE bool pack(local float *to, const int pitch, global const Element *from, long stride, int rows, int size) {
    Vector probe = 0.0f;
    EACH(int row = 0; row < rows; row++, to += pitch, from += stride) {
        int k = 0;
        EACH(; k + WIDTH <= size; k += WIDTH) {
            const Vector values = LOAD(DATA, WIDTH, from + k);
            PREFETCH(from + TILE_N * stride + k);
            *(local Vector *)(to + k) = values;
            if (IS_MASKED) probe = values * 0.0f == 0.0f ? probe : values;
        }
        EACH(; k < size; k++) to[k] = LOAD(DATA, 1, from + k), probe += to[k] * 0.0f;
    }
    return all(probe == 0.0f);
}

// `rows` has a pitch of `pitch` floats, and `columns` one of BLOCK_N.
INLINE void transpose_block(local float *rows, const int pitch, local float *columns, int size, const bool to_columns) {
    EACH(int k = 0; k < size; k += WIDTH)
        EACH(int first = 0; first < BLOCK_N; first += WIDTH) {
            Vector square[WIDTH];
            local float *by_rows = rows + first * pitch + k, *by_columns = columns + k * BLOCK_N + first;
    UNROLL for (int i = 0; i < WIDTH; i++) square[i] = *(local Vector *)(to_columns ? by_rows + i * pitch : by_columns + i * BLOCK_N);
        transpose_square(square);
        UNROLL for (int i = 0; i < WIDTH; i++) *(local Vector *)(to_columns ? by_columns + i * BLOCK_N : by_rows + i * pitch) = square[i];
    }
}

INLINE void clear(local float *floats, int count) {
    EACH (int i = 0; i < count; i += WIDTH) *(local Vector *)(floats + i) = 0.0f;
}

INLINE void add_outputs(local const float *streamed, const int pitch, local const Vector *weights, int count, int size,
                        bool is_finite, local Vector *outs) {
    if (!IS_MASKED || is_finite)
        EACH (int k = 0; k < size; k += BLOCK_M)
            multiply((Scalars){streamed + k, 1, pitch, WIDTH * pitch}, weights, count, 2, false, outs + 2 * k);
    else
        EACH (int k = 0; k < size; k++) EACH_SCORE(r, j, count)
            outs[2 * k + r] += IS_HIDDEN(weights[SCORE(r, j)]) ? (Vector)0.0f : weights[SCORE(r, j)] * streamed[j * pitch + k];
}

#define STRIPS ((HEAD_PITCH + BLOCK_N - 1) / BLOCK_N)

// `gradients` is the step's dS, with a line of TILE_M for each query. `keys` is the tile's K, in strips of BLOCK_N.
INLINE void add_to_dq(local const float *gradients, local const Vector *keys, int queries, int rows, int size, bool is_finite,
                      float factor, local Vector *sums, global float *dq) {
    EACH (int k = 0; k < size; k += BLOCK_N, keys += 2 * TILE_M) EACH (int j = 0; j < queries; j += BLOCK_M) {
        const int vectors = size - k > WIDTH ? 2 : 1;
        const Scalars a = {gradients + j * TILE_M, TILE_M, 1, WIDTH};
        if (IS_MASKED && !is_finite) {
            EACH (int i = 0; i < BLOCK_ACC; i++) {
                sums[i] = 0.0f;
                EACH (int row = 0; row < rows; row++)
                    if (as_int(a.first[i / 2 * TILE_M + row]) != INT_MIN) sums[i] += a.first[i / 2 * TILE_M + row] * keys[2 * row + i % 2];
            }
        } else if (vectors == 2) {
            multiply(a, keys, rows, 2, true, sums);
        } else {
            multiply(a, keys, rows, 1, true, sums);
        }
        EACH (int i = 0; i < min(BLOCK_M, queries - j); i++) EACH (int v = 0; v < vectors; v++)
            BLEND(f32, WIDTH, sums[2 * i + v], factor, 1.0f, dq + (long)(j + i) * HEAD_PITCH + k + v * WIDTH);
    }
}

KERNEL(1) attention_cpu(ATTENTION_PARAMETERS, BUFFER_OFFSET(dq), long part_stride) {
#ifdef ADDS_DQ
    local Vector keys[STRIPS][TILE_M][2], gradients[TILE_N][BLOCKS][2];
    bool are_keys_finite;
#endif
    local Vector resident[BLOCKS][2 * (HEAD_PITCH + IS_BACKWARD * VALUE_PITCH)];
    local Vector outs[BLOCKS][2 * (WRITES(0) * HEAD_PITCH + WRITES(1) * VALUE_PITCH)], scores[2][2 * TILE_N];
    local float streamed[TILE_N * (HEAD_PITCH + VALUE_PITCH)] __attribute__((aligned(64))), statistics[STEP_STATISTICS];
    const Context context = CONTEXT;
    // The micro-kernel reads past the edges, where a subnormal number would be slow.
    clear(streamed, sizeof(streamed) / sizeof(float));
#ifdef ADDS_DQ
    clear((local float *)gradients, sizeof(gradients) / sizeof(float));
#endif
    FOR_EACH_ROW_TILE(&shape, tile) {
        const int blocks = clamp((shape.rows - tile.row + BLOCK_N - 1) / BLOCK_N, 0, BLOCKS);
#define BLOCK(block) (Block){&context, &tile, tile.row + (block) * BLOCK_N, BLOCK_N, 0}
#define ROWS_OF(b) min(BLOCK_N, shape.rows - (b).row)
#define OUTS(block, x) PART(x, outs[block], 2 * WRITES(0))
        Query queries[BLOCKS][OWN_ROWS];
        clear((local float *)outs, blocks * sizeof(outs[0]) / sizeof(float));
        EACH (int block = 0; block < blocks; block++) {
            const Block b = BLOCK(block);
            begin_rows(b, queries[block]);
            UNROLL for (int x = 0; x <= IS_BACKWARD; x++) {
                local float *rows = PART(x, streamed, TILE_N);
                const bool is_finite = pack(rows, PITCH(x), RESIDENT_ROW(&context, &tile, x, b.row), shape.resident[x].row, ROWS_OF(b), shape.sizes[x]);
#ifdef ADDS_DQ
                if (x == 0) are_keys_finite = is_finite && (block == 0 || are_keys_finite);
                EACH (int row = 0; x == 0 && row < ROWS_OF(b); row++) EACH (int v = 0; v * WIDTH < shape.sizes[0]; v++)
                    keys[v / 2][block * BLOCK_N + row][v % 2] = ((local Vector *)(rows + row * HEAD_PITCH))[v];
#endif
                transpose_block(rows, PITCH(x), (local float *)PART(x, resident[block], 2), shape.sizes[x], true);
            }
        }

        Step step = first_step(&shape, &tile);
        EACH (int number = 0; number < tile.steps; number++, step = next_step(&tile, step)) {
            const int columns = min(TILE_N, tile.end - step.column);
            bool is_finite[2];
            UNROLL for (int x = 0; x < 2; x++)
                is_finite[x] = pack(PART(x, streamed, TILE_N), PITCH(x), STREAMED_ROW(&context, &tile, step, x), shape.streamed[x].row, columns, shape.sizes[x]);
            load_statistics(&context, &tile, step, statistics, 0, 1);
            int seen = 0;
            EACH (int block = 0; block < blocks; block++) {
                const Block b = BLOCK(block);
                const int count = PASS == KEYS ? columns : min(columns, b.row + BLOCK_N + shape.diagonal - step.column);
                if (count <= 0 || (PASS == KEYS && step.column + count + shape.diagonal <= b.row)) continue;
                seen = b.row + ROWS_OF(b) - tile.row;
                UNROLL for (int x = 0; x <= IS_BACKWARD; x++) EACH (int j = 0; j < count; j += BLOCK_M)
                    multiply((Scalars){PART(x, streamed, TILE_N) + j * PITCH(x), PITCH(x), 1, WIDTH}, PART(x, resident[block], 2),
                             shape.sizes[x], 2, true, scores[x] + 2 * j);
                Vector rescale[OWN_ROWS];
                weigh(b, step, queries[block], statistics, scores[0], scores[1], count, rescale);
                if (!IS_BACKWARD && any(rescale[0] != 1.0f || rescale[1] != 1.0f)) EACH_SCORE(r, k, shape.sizes[1]) outs[block][SCORE(r, k)] *= rescale[r];
                UNROLL for (int x = 0; x < 2; x++) if (WRITES(x))
                    add_outputs(PART(x, streamed, TILE_N), PITCH(x), scores[1 - x], count, shape.sizes[x], is_finite[x], OUTS(block, x));
#ifdef ADDS_DQ
                EACH_SCORE(r, j, count) gradients[j][block][r] = scores[1][SCORE(r, j)];
#endif
            }
#ifdef ADDS_DQ
            const long query = (long)query_head(&shape, &tile, step.head) * shape.columns + step.column;
            add_to_dq((local float *)gradients, keys[0][0], columns, seen, shape.sizes[0], are_keys_finite, context.factors.outs[0], scores[0],
                      AT(float, dq) + get_group_id(0) % PARTS(&shape) * part_stride + query * HEAD_PITCH);
#endif
        }

        EACH (int block = 0; block < blocks; block++) {
            const Block b = BLOCK(block);
            Vector factors[2][OWN_ROWS];
            finish_rows(b, queries[block], factors);
            UNROLL for (int x = 0; x < 2; x++) if (WRITES(x)) {
                local float *rows = PART(x, streamed, TILE_N);
                EACH_SCORE(r, k, shape.sizes[x]) OUTS(block, x)[SCORE(r, k)] *= factors[x][r];
                transpose_block(rows, PITCH(x), (local float *)OUTS(block, x), shape.sizes[x], false);
                EACH (int row = 0; row < ROWS_OF(b); row++, rows += PITCH(x)) {
                    global Element *to = OUT_ROW(&context, &tile, x, b.row + row);
                    int k = 0;
                    EACH (; k + WIDTH <= shape.sizes[x]; k += WIDTH) STORE(DATA, WIDTH, *(local Vector *)(rows + k), to + k);
                    EACH (; k < shape.sizes[x]; k++) STORE(DATA, 1, rows[k], to + k);
                }
            }
        }
    }
}
