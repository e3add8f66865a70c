// The tensor-core loop for half and bfloat16. Both operands stream through STAGES buffers of local memory, 64 of depth
// at a time. Each warpgroup multiplies BLOCKS blocks of 64 rows by all TILE_N columns.
// Compile time: TILE_M, STAGES, X_VEC (8, 4 or 1), X_ALONG_DEPTH, OUT_IS_DATA, and those of tensor_cores.h.
#define TILE_K 64
#define BLOCKS (TILE_M / (THREADS / 2))
#define A_OUTER TILE_M
#define B_OUTER TILE_N
#define STAGE_BYTES ((TILE_M + TILE_N) * LINE_BYTES)
// With buffers to spare, a step's products may still run while the next step's are issued.
#define PENDING (WGMMA && STAGES > 3)
#define AHEAD (STAGES - 1 - PENDING)

// Vectors are copied as they lie. Single elements are transposed on the way, so that a work-item stores eight at once.
#define DEPTH_IN_LINE(X) (X##_ALONG_DEPTH != (X##_VEC == 1))
#define BYTE_OF(X, outer, depth) \
    (DEPTH_IN_LINE(X) ? swizzled(outer, 2 * (depth)) : swizzled((outer) / 64 * 64 + (depth), (outer) % 64 * 2))

// In a shallow product every work-group reads the same few weights. They would queue at one slice of the L2 cache.
#define SHALLOW (TILE_M + TILE_N <= 192)
// For the same reason, lines past the edge are zeroed and do not repeat the last one.
#define A_LEFT (c->rows.count - tile->row)
#define B_LEFT (c->columns.count - tile->column)
#define A_IS_SHARED (SHALLOW && CHANNELS_ARE_ROWS)
#define B_IS_SHARED (SHALLOW && !CHANNELS_ARE_ROWS)

INLINE void copy_async(local uchar *to, global const Element *from, bool present, const int bytes,
                       const bool is_shared) {
#if EMULATED
    for (int i = 0; i < bytes / 2; i++) ((local Element *)to)[i] = present ? from[i] : 0;
#else
    if (bytes == 16 && is_shared)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(ADDRESS(to)), "l"(from),
                     "r"(present ? 16 : 0)
                     : "memory");
    else if (bytes == 16)
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(ADDRESS(to)), "l"(from),
                     "r"(present ? 16 : 0)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 8, %2;" ::"r"(ADDRESS(to)), "l"(from),
                     "r"(present ? 8 : 0)
                     : "memory");
#endif
}

// Vectors: neighbouring work-items fill one line.
#define LANES(X) (64 / X##_VEC)
#define LINES(X) (THREADS / LANES(X))
#define IN_LINE(X) (ITEM % LANES(X) * X##_VEC)
#define DEFINE_COPY(X)                                                                                             \
    INLINE void X##_load(const Contraction *c, const Tile *tile, global const Element *operand, const Position *slots, \
                         local const Position *table, int first_depth, local uchar *lines) {                       \
        UNROLL for (int j = 0; j < (X##_ALONG_DEPTH ? 1 : TILE_K / LINES(X)); j++) {                               \
            const int k = X##_ALONG_DEPTH ? IN_LINE(X) : ITEM / LANES(X) + j * LINES(X);                           \
            const Position at = X##_depth(c, first_depth + k);                                                     \
            UNROLL for (int i = 0; i < X##_SLOTS; i++) {                                                           \
                const int line = X##_ALONG_DEPTH ? i * LINES(X) : 64 * i + j * LINES(X);                           \
                copy_async(lines + swizzled(ITEM / LANES(X), 2 * IN_LINE(X)) + line * LINE_BYTES,                  \
                           operand + (slots[i].offset + at.offset),                                                \
                           (first_depth + k < tile->depth_end) & (X##_SLOT_AT(i) < X##_LEFT) &                     \
                               PRESENT(X, c, slots[i], at),                                                        \
                           2 * X##_VEC, X##_IS_SHARED);                                                            \
            }                                                                                                      \
        }                                                                                                          \
    }

// Single elements: a work-item keeps its position along the operand's nearer index, and takes those along the other
// from a table.
#define NEAR(X) (X##_ALONG_DEPTH ? TILE_K : X##_OUTER < THREADS ? X##_OUTER : THREADS)
#define FAR(X) (X##_ALONG_DEPTH ? X##_OUTER : TILE_K)
#define CHUNKS(X) (FAR(X) / 8 / (THREADS / NEAR(X)))
#define DEFINE_GATHER(X)                                                                                               \
    INLINE void X##_load(const Contraction *c, const Tile *tile, global const Element *operand, const Position *slots, \
                         local const Position *table, int first_depth, local uchar *lines) {                           \
        const int remaining = tile->depth_end - first_depth, first_far = ITEM / NEAR(X) * CHUNKS(X) * 8;               \
        _Pragma("nounroll") for (int done = 0; done < CHUNKS(X) * 8; done += 8 * BATCH(X)) {                           \
            UNROLL for (int i = 0; i < X##_SLOTS; i++) {                                                               \
                const int near = ITEM % NEAR(X) + i * NEAR(X);                                                         \
                const Position own = X##_ALONG_DEPTH ? X##_depth(c, first_depth + near) : slots[i];                    \
                uint v[8 * BATCH(X)];                                                                                  \
                UNROLL for (int e = 0; e < 8 * BATCH(X); e++) {                                                        \
                    const int far = first_far + done + e;                                                              \
                    const Position other = table[far];                                                                 \
                    v[e] = 0;                                                                                          \
                    if (((X##_ALONG_DEPTH ? near : far) < remaining) & PRESENT(X, c, own, other))                      \
                        v[e] = operand[own.offset + other.offset];                                                     \
                }                                                                                                      \
                UNROLL for (int e = 0; e < 8 * BATCH(X); e += 8) {                                                     \
                    const int far = first_far + done + e;                                                              \
                    *(local uint4 *)(lines + (X##_ALONG_DEPTH ? BYTE_OF(X, far, near) : BYTE_OF(X, near, far))) =      \
                        (uint4)(v[e], v[e + 2], v[e + 4], v[e + 6]) +                                                  \
                        (uint4)(v[e + 1], v[e + 3], v[e + 5], v[e + 7]) * 65536;                                       \
                }                                                                                                      \
            }                                                                                                          \
        }                                                                                                              \
    }
#define BATCH(X) (CHUNKS(X) < 4 ? CHUNKS(X) : 4)  // chunks whose loads are in flight together

#define SLOTS(X)                                                   \
    (X##_VEC == 1 ? (X##_ALONG_DEPTH ? 1 : X##_OUTER / NEAR(X)) \
                  : X##_ALONG_DEPTH ? X##_OUTER / LINES(X) : X##_OUTER / 64)
#define SLOT_AT(X, i)                             \
    (X##_VEC == 1 ? ITEM % NEAR(X) + (i) * NEAR(X) \
                  : X##_ALONG_DEPTH ? ITEM / LANES(X) + (i) * LINES(X) : IN_LINE(X) + 64 * (i))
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

// A table holds outer positions for good, or the depths of two steps: the one being loaded and the next.
#define TABLE_LENGTH(X) (X##_VEC > 1 ? 1 : X##_ALONG_DEPTH ? X##_OUTER : 2 * TILE_K)
#define TABLE_OF_STEP(X, table, step) (table + (X##_VEC == 1 && !X##_ALONG_DEPTH ? (step) % 2 * TILE_K : 0))
#define FILL_OUTER_TABLE(X, table)     \
    if (X##_VEC == 1 && X##_ALONG_DEPTH) \
        for (int i = ITEM; i < X##_OUTER; i += THREADS) table[i] = X##_outer(c, &tile, i, 1);
#define FILL_DEPTH_TABLE(X, table, step)                       \
    if (X##_VEC == 1 && !X##_ALONG_DEPTH && ITEM < TILE_K) \
        TABLE_OF_STEP(X, table, step)[ITEM] = X##_depth(c, tile.depth + (step) * TILE_K + ITEM);

#define OWN_BLOCK(block) (64 * (WARPGROUP * BLOCKS + (block)))

#if WGMMA
#define PRODUCT(a, b, transpose_a, transpose_b, unused, spare)                                                         \
    "wgmma.mma_async.sync.aligned.m64n" TEXT(TILE_N) "k16.f32." TEXT(DATA) "." TEXT(DATA) " " SUM_LIST ", " a ", " b \
    ", 1, 1, 1, " transpose_a ", " transpose_b ";"
#define DESCRIPTOR_STEP(X) (DEPTH_IN_LINE(X) ? 2 : LINE_BYTES)  // for 16 of depth

INLINE void multiply(local const uchar *stage, int warpgroup, float sums[BLOCKS][SUMS]) {
    const ulong a = matrix_descriptor(stage + warpgroup * BLOCKS * 64 * LINE_BYTES),
                b = matrix_descriptor(stage + TILE_M * LINE_BYTES);
    UNROLL for (int k = 0; k < TILE_K / 16; k++) UNROLL for (int block = 0; block < BLOCKS; block++)
        asm volatile(HOPPER FOLLOWING(PRODUCT) : SUM_OPERANDS(sums[block])
               : "l"(a + k * DESCRIPTOR_STEP(A) + block * 4 * LINE_BYTES), "l"(b + k * DESCRIPTOR_STEP(B)),
                 "n"(!DEPTH_IN_LINE(A)), "n"(!DEPTH_IN_LINE(B)));
}
#elif EMULATED
#define WIDEN_f16(pointer) vload_half(0, (local const half *)(pointer))
#define WIDEN_bf16(pointer) as_float((uint)*(local const ushort *)(pointer) << 16)

INLINE void multiply(local const uchar *stage, int warpgroup, float sums[BLOCKS][SUMS]) {
    UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int i = 0; i < SUMS; i++) {
        const int row = OWN_BLOCK(block) + 16 * WARP + QUAD + i / 2 % 2 * 8, column = i / 4 * 8 + 2 * QUAD_LANE + i % 2;
        UNROLL for (int k = 0; k < TILE_K; k++)
            sums[block][i] += JOIN(WIDEN_, DATA)(stage + BYTE_OF(A, row, k)) *
                              JOIN(WIDEN_, DATA)(stage + TILE_M * LINE_BYTES + BYTE_OF(B, column, k));
    }
}
#else
// A 16 x 16 square as four 8 x 8 matrices, the outer index changing faster. Each lane names one line of one of them.
#define SQUARE(X, lines, outer, k)                                                                       \
    load_matrices(lines + (DEPTH_IN_LINE(X) ? BYTE_OF(X, outer + LANE % 16, k + LANE / 16 * 8)           \
                                            : BYTE_OF(X, outer + LANE / 8 % 2 * 8, k + LANE / 16 * 8 + LANE % 8)), \
                  !DEPTH_IN_LINE(X))

INLINE void multiply(local const uchar *stage, int warpgroup, float sums[BLOCKS][SUMS]) {
    UNROLL for (int k = 0; k < TILE_K; k += 16) {
        uint4 a[BLOCKS];
        UNROLL for (int block = 0; block < BLOCKS; block++) a[block] =
            SQUARE(A, stage, OWN_BLOCK(block) + 16 * WARP, k);
        UNROLL for (int column = 0; column < TILE_N; column += 16) {
            const uint4 b = SQUARE(B, stage + TILE_M * LINE_BYTES, column, k);
            UNROLL for (int block = 0; block < BLOCKS; block++) {
                MMA("m16n8k16", TEXT(DATA), sums[block] + column / 2, a[block], b.even);
                MMA("m16n8k16", TEXT(DATA), sums[block] + column / 2 + 4, a[block], b.odd);
            }
        }
    }
}
#endif

// The sums leave through local memory, so that each store is a whole vector of one row.
#define PITCH (TILE_N + 8)
#define FOR_EACH_PAIR(statement)                                                                   \
    UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int i = 0; i < SUMS; i += 2) { \
        const int row = OWN_BLOCK(block) + 16 * WARP + QUAD + i / 2 % 2 * 8;                       \
        const int column = i / 4 * 8 + 2 * QUAD_LANE;                                              \
        const float2 pair = (float2)(sums[block][i], sums[block][i + 1]);                          \
        statement;                                                                                 \
    }
#define OUT_LANES(width) (TILE_N / width < THREADS ? TILE_N / width : THREADS)
#define FOR_EACH_STORE(unroll, width, statement)                                                               \
    _Pragma("nounroll") for (int along = ITEM % OUT_LANES(width) * width; along < TILE_N;                      \
                             along += OUT_LANES(width) * width) {                                              \
        const int column = tile->column + along;                                                               \
        const index_t column_offset = tile->out + out_column(c, column);                                       \
        _Pragma(unroll) for (int done = 0; done < TILE_M; done += THREADS / OUT_LANES(width)) {                \
            const int line = done + ITEM / OUT_LANES(width), row = tile->row + line, at = line * PITCH + along; \
            const index_t offset = column_offset + out_row(c, row);                                            \
            if ((row < c->rows.count) & (column < c->columns.count)) statement;                                \
        }                                                                                                      \
    }
#define STORE_FLOATS(width, finisher)                                                                \
    {                                                                                                \
        const FLOATS(width) sum = *(local const FLOATS(width) *)(staged + at);                       \
        if (c->stores_raw)                                                                           \
            STORE(f32, width, sum, (global float *)epilogue->out + offset);                          \
        else                                                                                         \
            finisher(epilogue, sum, offset, CHANNEL_AND_PIXEL(c, tile->group, row, column));         \
    }

INLINE void store_floats(const Contraction *c, const Tile *tile, const Epilogue *epilogue, float sums[BLOCKS][SUMS],
                         local float *staged) {
    FOR_EACH_PAIR(*(local float2 *)(staged + row * PITCH + column) = pair)
    barrier(CLK_LOCAL_MEM_FENCE);
    if (c->store_width > 1)
        FOR_EACH_STORE("unroll 2", OUT_VEC, STORE_FLOATS(OUT_VEC, finish))
    else
        FOR_EACH_STORE("unroll 2", 1, STORE_FLOATS(1, finish_one))
}

// Where the old output does not count, the sums are finished first and take half the room.
#define CAN_STORE_NARROW (OUT_IS_DATA && OUT_VEC > 1 && !EMULATED)
#if CAN_STORE_NARROW
#define REFINED(pair)                                                                            \
    refine_pair(epilogue, epilogue->alpha * pair,                                                \
                CHANNEL_AND_PIXEL(c, tile->group, min(tile->row + row, c->rows.count - 1),       \
                                  min(tile->column + column, c->columns.count - 2)))
#define COPY_OUT(words) *(global words *)(epilogue->out + offset) = *(local const words *)(staged + at)

INLINE void store_narrow(const Contraction *c, const Tile *tile, const Epilogue *epilogue, float sums[BLOCKS][SUMS],
                         local Element *staged) {
    FOR_EACH_PAIR(*(local uint *)(staged + row * PITCH + column) = JOIN3(narrow_, DATA, _2)(REFINED(pair)))
    barrier(CLK_LOCAL_MEM_FENCE);
    if (c->store_width == 8)
        FOR_EACH_STORE("unroll 4", 8, COPY_OUT(uint4))
    else
        FOR_EACH_STORE("unroll 4", 4, COPY_OUT(uint2))
}
#endif

#define STORAGE_BYTES (STAGES * STAGE_BYTES > TILE_M * PITCH * 4 ? STAGES * STAGE_BYTES : TILE_M * PITCH * 4)

// Starts the loads of a step. Past the last step it only keeps the count of copy groups in step.
#define LOAD_STEP(step)                                                                           \
    if ((step) < steps) {                                                                         \
        local uchar *lines = stages + (uint)(step) % STAGES * STAGE_BYTES;                        \
        const int depth = tile.depth + (step) * TILE_K;                                             \
        A_load(c, &tile, AT(Element, a), a_slots, TABLE_OF_STEP(A, a_table, step), depth, lines); \
        B_load(c, &tile, AT(Element, b), b_slots, TABLE_OF_STEP(B, b_table, step), depth,         \
               lines + TILE_M * LINE_BYTES);                                                      \
        FILL_DEPTH_TABLE(A, a_table, (step) + 1)                                                  \
        FILL_DEPTH_TABLE(B, b_table, (step) + 1)                                                  \
    }                                                                                             \
    COMMIT_COPIES();

KERNEL(THREADS) half_product(CONTRACTION_PARAMETERS) {
    local uchar storage[STORAGE_BYTES + SWIZZLE_BYTES] __attribute__((aligned(32)));
    local Position a_table[TABLE_LENGTH(A)] __attribute__((aligned(16))),
        b_table[TABLE_LENGTH(B)] __attribute__((aligned(16)));
    SKIP_FIRST_BUILD();
    local uchar *stages = ALIGNED(storage);
    const Contraction *c = &contraction;
    const Tile tile = own_tile(c);
    const int steps = (tile.depth_end - tile.depth + TILE_K - 1) / TILE_K;
    Position a_slots[A_SLOTS], b_slots[B_SLOTS];
    A_locate_slots(c, &tile, a_slots);
    B_locate_slots(c, &tile, b_slots);
    FILL_OUTER_TABLE(A, a_table)
    FILL_OUTER_TABLE(B, b_table)
    FILL_DEPTH_TABLE(A, a_table, 0)
    FILL_DEPTH_TABLE(B, b_table, 0)
    _Pragma("nounroll") for (int step = 0; step < AHEAD; step++) {
        if (A_VEC == 1 || B_VEC == 1) barrier(CLK_LOCAL_MEM_FENCE);
        LOAD_STEP(step)
    }

    float sums[BLOCKS][SUMS];
    UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int i = 0; i < SUMS; i++) sums[block][i] = 0.0f;
    const int warpgroup = own_warpgroup();
    int step = 0;
    _Pragma("nounroll") do {
        AWAIT_COPIES(AHEAD - 1);
        PUBLISH_STAGE();
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!WGMMA) {
            LOAD_STEP(step + AHEAD)
        }
        BEGIN_PRODUCTS();
        multiply(stages + (uint)step % STAGES * STAGE_BYTES, warpgroup, sums);
        END_PRODUCTS();
        if (WGMMA) {
            LOAD_STEP(step + AHEAD)
        }
        AWAIT_PRODUCTS(PENDING);
    } while (++step < steps);
    AWAIT_PRODUCTS(0);
    UNROLL for (int block = 0; block < BLOCKS; block++) HOLD_SUMS(sums[block]);
    barrier(CLK_LOCAL_MEM_FENCE);

    const Epilogue epilogue = EPILOGUE;
#if CAN_STORE_NARROW
    if (beta == 0.0f && c->store_width > 1 && !c->stores_raw)
        store_narrow(c, &tile, &epilogue, sums, (local Element *)stages);
    else
#endif
        store_floats(c, &tile, &epilogue, sums, (local float *)stages);
}
