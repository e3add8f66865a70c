// The multistage main loop for half and bfloat16, on any architecture with an MMA. A work-group takes one tile, and
// all its work-items both load and multiply. Operands of any strides stream through STAGES buffers, MMA_K at a time.
// Compile time: THREADS, TILE_M, TILE_N, STAGES; BLOCKS, of one warpgroup; X_VEC (8, 4 or 1); X_K_MAJOR; B_OVERLAPS,
// if its lines do in memory.
#define A_OUTER TILE_M
#define B_OUTER TILE_N
#define TILE_K MMA_K
#define STAGE_BYTES ((TILE_M + TILE_N) * LINE_BYTES)
// With stages to spare, a step's MMAs may still run while the next step's are issued.
#define PENDING (MMA_IS_ASYNC && STAGES > 3)
#define AHEAD (STAGES - 1 - PENDING)

#if defined(SLICE_K) && A_VEC > 1 && B_VEC > 1 && BLOCKS * ACCUMULATORS == 128 && STAGES > 2
#define IN_SLICES 1
#else
#define IN_SLICES 0
#endif

// Vectors are copied as they lie. Single elements are transposed on the way, so that a work-item stores eight at once.
#define STAGED_K_MAJOR(X) (X##_K_MAJOR != (X##_VEC == 1))

// Small tiles serve small K, where all work-groups read the same few weights. Those go through L1, or they would queue
// at one slice of L2. For the same reason, lines past the edge are zeroed and do not repeat the last one, where
// registers allow.
#define IS_SMALL (TILE_M + TILE_N <= 192)
#define A_LEFT (c->rows.count - tile->row)
#define B_LEFT (c->columns.count - tile->column)
#define A_IS_REUSED (IS_SMALL && CHANNELS_ARE_ROWS)
#define B_IS_REUSED (B_OVERLAPS || (IS_SMALL && !CHANNELS_ARE_ROWS))

// Vectors: neighbouring work-items fill one line.
#define LANES(X) (64 / X##_VEC)
#define LINES(X) (THREADS / LANES(X))
#define IN_LINE(X) (ITEM % LANES(X) * X##_VEC)
#define DEFINE_COPY(X)                                                                                                 \
    INLINE void X##_load(const Contraction *c, const Tile *tile, global const Element *operand, const Position *slots, \
                         local const Position *table, int first_k, local uchar *lines) {                               \
        UNROLL for (int j = 0; j < (X##_K_MAJOR ? 1 : TILE_K / LINES(X)); j++) {                                       \
            const int kk = X##_K_MAJOR ? IN_LINE(X) : ITEM / LANES(X) + j * LINES(X);                                  \
            const Position at = X##_k(c, first_k + kk);                                                                \
            UNROLL for (int i = 0; i < X##_SLOTS; i++) {                                                               \
                const int line = X##_K_MAJOR ? i * LINES(X) : 64 * i + j * LINES(X);                                   \
                copy_async(lines + swizzled(ITEM / LANES(X), 2 * IN_LINE(X)) + line * LINE_BYTES,                      \
                           operand + (slots[i].offset + at.offset),                                                    \
                           (first_k + kk < tile->k_end) & (IN_SLICES || X##_SLOT_AT(i) < X##_LEFT) &                   \
                               PRESENT(X, c, slots[i], at),                                                            \
                           2 * X##_VEC, X##_IS_REUSED);                                                                \
            }                                                                                                          \
        }                                                                                                              \
    }

// Single elements: a work-item keeps its position along the operand's nearer index, and takes those along the other
// from a table.
#define NEAR(X) (X##_K_MAJOR ? TILE_K : X##_OUTER < THREADS ? X##_OUTER : THREADS)
#define FAR(X) (X##_K_MAJOR ? X##_OUTER : TILE_K)
#define CHUNKS(X) (FAR(X) / 8 / (THREADS / NEAR(X)))
#define DEFINE_GATHER(X)                                                                                               \
    INLINE void X##_load(const Contraction *c, const Tile *tile, global const Element *operand, const Position *slots, \
                         local const Position *table, int first_k, local uchar *lines) {                               \
        const int remaining = tile->k_end - first_k, first_far = ITEM / NEAR(X) * CHUNKS(X) * 8;                       \
        _Pragma("nounroll") for (int done = 0; done < CHUNKS(X) * 8; done += 8 * BATCH(X)) {                           \
            UNROLL for (int i = 0; i < X##_SLOTS; i++) {                                                               \
                const int near = ITEM % NEAR(X) + i * NEAR(X);                                                         \
                const Position own = X##_K_MAJOR ? X##_k(c, first_k + near) : slots[i];                                \
                uint v[8 * BATCH(X)];                                                                                  \
                UNROLL for (int e = 0; e < 8 * BATCH(X); e++) {                                                        \
                    const int far = first_far + done + e;                                                              \
                    const Position other = table[far];                                                                 \
                    v[e] = 0;                                                                                          \
                    if (((X##_K_MAJOR ? near : far) < remaining) & PRESENT(X, c, own, other))                          \
                        v[e] = operand[own.offset + other.offset];                                                     \
                }                                                                                                      \
                UNROLL for (int e = 0; e < 8 * BATCH(X); e += 8) {                                                     \
                    const int far = first_far + done + e;                                                              \
                    const uint swizzled_chunk = X##_K_MAJOR ? byte_of(0, far, near) : byte_of(1, near, far);           \
                    *(local uint4 *)(lines + swizzled_chunk) =                                                         \
                        (uint4)(v[e], v[e + 2], v[e + 4], v[e + 6]) +                                                  \
                        (uint4)(v[e + 1], v[e + 3], v[e + 5], v[e + 7]) * 65536;                                       \
                }                                                                                                      \
            }                                                                                                          \
        }                                                                                                              \
    }
#define BATCH(X) (CHUNKS(X) < 4 ? CHUNKS(X) : 4)  // chunks whose loads are in flight together

#define SLOTS(X) \
    (X##_VEC == 1 ? (X##_K_MAJOR ? 1 : X##_OUTER / NEAR(X)) : X##_K_MAJOR ? X##_OUTER / LINES(X) : X##_OUTER / 64)
#define SLOT_AT(X, i)                                 \
    (X##_VEC == 1  ? ITEM % NEAR(X) + (i) * NEAR(X)   \
     : X##_K_MAJOR ? ITEM / LANES(X) + (i) * LINES(X) \
                   : IN_LINE(X) + 64 * (i))
#define A_SLOTS SLOTS(A)
#define B_SLOTS SLOTS(B)
#define A_SLOT_AT(i) SLOT_AT(A, i)
#define B_SLOT_AT(i) SLOT_AT(B, i)
DEFINE_SLOTS(A)
DEFINE_SLOTS(B)
#if A_VEC == 1
DEFINE_GATHER(A)
#else
DEFINE_COPY(A)
#endif
#if B_VEC == 1
DEFINE_GATHER(B)
#else
DEFINE_COPY(B)
#endif

// A table holds outer positions for good, or the K indices of two steps: the one being loaded and the next.
#define TABLE_LENGTH(X) (X##_VEC > 1 ? 1 : X##_K_MAJOR ? X##_OUTER : 2 * TILE_K)
#define TABLE_OF_STEP(X, table, step) (table + (X##_VEC == 1 && !X##_K_MAJOR ? (step) % 2 * TILE_K : 0))
#define FILL_OUTER_TABLE(X, table)   \
    if (X##_VEC == 1 && X##_K_MAJOR) \
        for (int i = ITEM; i < X##_OUTER; i += THREADS) table[i] = X##_outer(c, tile, i, 1);
#define FILL_K_TABLE(X, table, step)                   \
    if (X##_VEC == 1 && !X##_K_MAJOR && ITEM < TILE_K) \
        TABLE_OF_STEP(X, table, step)[ITEM] = X##_k(c, tile->k + (step) * TILE_K + ITEM);

// Starts the loads of a step. Past the last step it only keeps the count of copy groups in step.
#define STAGE_OF(step) (stages + (uint)(step) % STAGES * STAGE_BYTES)
#define LEFT_OF(step) ((Operand){STAGE_OF(step) + warpgroup * BLOCKS * PANEL_BYTES, STAGED_K_MAJOR(A)})
#define RIGHT_OF(step) ((Operand){STAGE_OF(step) + TILE_M * LINE_BYTES, STAGED_K_MAJOR(B)})
#define LOAD_STEP(step)                                                                               \
    if ((step) < steps) {                                                                             \
        local uchar *lines = STAGE_OF(step);                                                          \
        const int k = tile->k + (step) * TILE_K;                                                      \
        A_load(c, tile, a, a_slots, TABLE_OF_STEP(A, a_table, step), k, lines);                       \
        B_load(c, tile, b, b_slots, TABLE_OF_STEP(B, b_table, step), k, lines + TILE_M * LINE_BYTES); \
        FILL_K_TABLE(A, a_table, (step) + 1)                                                          \
        FILL_K_TABLE(B, b_table, (step) + 1)                                                          \
    }                                                                                                 \
    COMMIT_COPIES();

INLINE void mainloop(const Contraction *c, const Tile *tile, global const Element *a, global const Element *b,
                     local uchar *stages, local Position *a_table, local Position *b_table, Accumulator *acc) {
    const int steps = (tile->k_end - tile->k + TILE_K - 1) / TILE_K;
    Position a_slots[A_SLOTS], b_slots[B_SLOTS];
    A_locate_slots(c, tile, a_slots);
    B_locate_slots(c, tile, b_slots);
    FILL_OUTER_TABLE(A, a_table)
    FILL_OUTER_TABLE(B, b_table)
    FILL_K_TABLE(A, a_table, 0)
    FILL_K_TABLE(B, b_table, 0)

    UNROLL for (int i = 0; i < BLOCKS * ACCUMULATORS; i++) acc[i] = 0;
    const int warpgroup = own_warpgroup();
#if IN_SLICES
    // So few warps fit that each must hide its own waits. It loads its fragments a slice ahead, also across the
    // barrier, and issues its copies between the MMAs. Past the last step those only write zeros.
    _Pragma("nounroll") for (int step = 0; step < AHEAD; step++) { LOAD_STEP(step) }
    WAIT_COPIES(AHEAD - 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    Slice slices[2];
    load_slice(slices, LEFT_OF(0), RIGHT_OF(0), 0, BLOCKS, TILE_N);
    int step = 0;
    _Pragma("nounroll") do {
        const int k = tile->k + (step + AHEAD) * TILE_K;
        local uchar *lines = STAGE_OF(step + AHEAD);
        UNROLL for (int i = 0; i < 4; i++) {
            if (i == 3) {
                COMMIT_COPIES();
                WAIT_COPIES(AHEAD - 1);
                barrier(CLK_LOCAL_MEM_FENCE);
                step++;
            }
            load_slice(slices + (i + 1) % 2, LEFT_OF(step), RIGHT_OF(step), (i + 1) % 4 * SLICE_K, BLOCKS, TILE_N);
            if (i == 0) A_load(c, tile, a, a_slots, a_table, k, lines);
            if (i == 1) B_load(c, tile, b, b_slots, b_table, k, lines + TILE_M * LINE_BYTES);
            mma_slice(slices + i % 2, acc, BLOCKS, TILE_N);
        }
    } while (step < steps);
    WAIT_COPIES(0);
#else
    // The steps before 0 are the prologue, and only load: a second copy of that code would make the build a third
    // longer.
    int step = -AHEAD;
    _Pragma("nounroll") do {
        if (step >= 0) {
            WAIT_COPIES(AHEAD - 1);
            FENCE_ASYNC_PROXY();
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (MMA_IS_ASYNC && step >= 0) mma(LEFT_OF(step), RIGHT_OF(step), acc, BLOCKS, TILE_N, MMA_K);
        LOAD_STEP(step + AHEAD)
        if (!MMA_IS_ASYNC && step >= 0) mma(LEFT_OF(step), RIGHT_OF(step), acc, BLOCKS, TILE_N, MMA_K);
        MMA_WAIT(PENDING * BLOCKS);
    } while (++step < steps);
    MMA_WAIT(0);
#endif
    UNROLL for (int block = 0; block < BLOCKS; block++) mma_hold(acc + block * ACCUMULATORS, TILE_N);
    barrier(CLK_LOCAL_MEM_FENCE);
}

#define STORAGE_BYTES (STAGES * STAGE_BYTES > STAGING_BYTES ? STAGES * STAGE_BYTES : STAGING_BYTES)

KERNEL(THREADS) multistage_gemm(CONTRACTION_PARAMETERS) {
    local uchar storage[STORAGE_BYTES + SWIZZLE_BYTES] __attribute__((aligned(32)));
    local Position a_table[TABLE_LENGTH(A)] __attribute__((aligned(16)));
    local Position b_table[TABLE_LENGTH(B)] __attribute__((aligned(16)));
    BEGIN_KERNEL();
    RETURN_IF_SET(skip);
    const Tile tile = own_tile(&contraction);
    Accumulator acc[BLOCKS * ACCUMULATORS];
    mainloop(&contraction, &tile, AT(Element, a), AT(Element, b), SWIZZLE_ALIGNED(storage), a_table, b_table, acc);
    const Epilogue epilogue = EPILOGUE;
    AS_FLOATS(sums, acc, BLOCKS * ACCUMULATORS);
    store_tile(&contraction, &tile, &epilogue, sums, SWIZZLE_ALIGNED(storage));
}
