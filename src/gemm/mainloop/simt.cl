// The SIMT main loop, for any GPU.
//
//            <--- TILE_N --->    A work-group owns one tile of the output and walks K TILE_K at a time through
//          ^ +--+----+--+----+   two buffers of local memory: it loads the next step into registers while it multiplies
//   TILE_M | |##|    |##|    |   this one. A work-item holds ITEM_M x ITEM_N results, as blocks (#) of 4 x 4, so that
//          v +--+----+--+----+   neighbours read neighbouring vectors of local memory.
//
// Compile time: THREADS, TILE_M, TILE_N, TILE_K, ITEM_M, ITEM_N; for each operand X_VEC and X_K_MAJOR.

// A work-item has one K, so it splits only one K index into modes in each step.
#define LANES(X) (X##_K_MAJOR ? TILE_K / X##_VEC : THREADS / TILE_K)
#define SLOTS(X) (X##_OUTER * TILE_K / X##_VEC / THREADS)
#define SLOT_AT(X, i) \
    (X##_K_MAJOR ? ITEM / LANES(X) + (i) * (THREADS / LANES(X)) : (ITEM % LANES(X) + (i) * LANES(X)) * X##_VEC)
#define K_AT(X) (X##_K_MAJOR ? ITEM % LANES(X) * X##_VEC : ITEM / LANES(X))
#define A_SLOTS SLOTS(A)
#define B_SLOTS SLOTS(B)
#define A_K_SLOTS 1
#define B_K_SLOTS 1
#define A_SLOT_AT(i) SLOT_AT(A, i)
#define B_SLOT_AT(i) SLOT_AT(B, i)
#define A_K_AT(j) K_AT(A)
#define B_K_AT(j) K_AT(B)

#define DEFINE_OPERAND(X)                                                                             \
    DEFINE_SLOTS(X)                                                                                   \
    DEFINE_FETCH(X, X##_k(c, k), false)                                                               \
    INLINE void X##_stage(X##_Values values, local float *buffer) {                                   \
        UNROLL for (int i = 0; i < X##_SLOTS; i++) {                                                  \
            local float *to = buffer + K_AT(X) * PITCH(X) + SLOT_AT(X, i);                            \
            const float *v = values[i][0];                                                            \
            if (X##_VEC == 4 && !X##_K_MAJOR)                                                         \
                *(local float4 *)to = (float4)(v[0], v[1 % X##_VEC], v[2 % X##_VEC], v[3 % X##_VEC]); \
            else UNROLL for (int kk = 0; kk < X##_VEC; kk++) to[kk * PITCH(X)] = v[kk];               \
        }                                                                                             \
    }
DEFINE_OPERAND(A)
DEFINE_OPERAND(B)

#define ACROSS (ITEM_N / OUT_VEC)
#define ROW(i) (tile->row + OWN_ROW((i) / ACROSS))
#define COLUMN(i) (tile->column + OWN_COLUMN((i) % ACROSS * OUT_VEC / 4) + (i) % ACROSS * OUT_VEC % 4)
#define IS_INSIDE(i) ((ROW(i) < c->rows.count) & (COLUMN(i) < c->columns.count))
#define OFFSET(i) (row_offsets[(i) / ACROSS] + column_offsets[(i) % ACROSS])

INLINE void store_acc(const Contraction *c, const Tile *tile, const Epilogue *epilogue, float4 acc[ITEM_M][BLOCKS_N]) {
    index_t row_offsets[ITEM_M], column_offsets[ACROSS];
    UNROLL for (int i = 0; i < ITEM_M; i++) row_offsets[i] = tile->out + out_row(c, ROW(i * ACROSS));
    UNROLL for (int j = 0; j < ACROSS; j++) column_offsets[j] = out_column(c, COLUMN(j));
    OutVector values[ITEM_M * ACROSS];
    UNROLL for (int i = 0; i < ITEM_M * BLOCKS_N; i++) {
#if OUT_VEC == 4
        values[i] = acc[i / BLOCKS_N][i % BLOCKS_N];
#else
        SPREAD_4(acc[i / BLOCKS_N][i % BLOCKS_N], (values + 4 * i));
#endif
    }
    // Two rows' old values are all loaded before any is stored.
    UNROLL for (int first = 0; first < ITEM_M * ACROSS; first += 2 * ACROSS) {
        UNROLL for (int i = first; i < first + 2 * ACROSS; i++) values[i] *= epilogue->alpha;
        if (epilogue->beta != 0.0f) UNROLL for (int i = first; i < first + 2 * ACROSS; i++)
            if (IS_INSIDE(i)) values[i] += epilogue->beta * LOAD(OUT, OUT_VEC, epilogue->old + OFFSET(i));
        UNROLL for (int i = first; i < first + 2 * ACROSS; i++)
            if (IS_INSIDE(i))
                STORE(OUT, OUT_VEC, refine(epilogue, values[i], CHANNEL_AND_PIXEL(c, tile->group, ROW(i), COLUMN(i))),
                      epilogue->out + OFFSET(i));
    }
}

KERNEL(THREADS) simt_gemm(CONTRACTION_PARAMETERS) {
    local float a_buffers[2][TILE_K * PITCH(A)] __attribute__((aligned(16)));
    local float b_buffers[2][TILE_K * PITCH(B)] __attribute__((aligned(16)));
    RETURN_IF_SET(skip);
    const Contraction *c = &contraction;
    const Tile tile = own_tile(c);
    Position a_slots[A_SLOTS], b_slots[B_SLOTS];
    A_locate_slots(c, &tile, a_slots);
    B_locate_slots(c, &tile, b_slots);

    A_Values a_values;
    B_Values b_values;
    A_fetch(c, &tile, AT(Element, a), a_slots, 0, tile.k, a_values);
    B_fetch(c, &tile, AT(Element, b), b_slots, 0, tile.k, b_values);
    float4 acc[ITEM_M][BLOCKS_N];
    UNROLL for (int i = 0; i < ITEM_M; i++) UNROLL for (int j = 0; j < BLOCKS_N; j++) acc[i][j] = 0.0f;

    int k = tile.k, side = 0;
    do {
        A_stage(a_values, a_buffers[side]);
        B_stage(b_values, b_buffers[side]);
        barrier(CLK_LOCAL_MEM_FENCE);
        k += TILE_K;
        A_fetch(c, &tile, AT(Element, a), a_slots, 0, k, a_values);
        B_fetch(c, &tile, AT(Element, b), b_slots, 0, k, b_values);
        multiply(a_buffers[side], b_buffers[side], acc);
        side ^= 1;
    } while (k < tile.k_end);

    const Epilogue epilogue = EPILOGUE;
    store_acc(c, &tile, &epilogue, acc);
}
