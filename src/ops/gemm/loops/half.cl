// The tensor-core loop for half and bfloat16 in which a work-group takes one tile, and all its work-items load and
// multiply. It takes any strides, and any GPU from Ampere on. Each warpgroup multiplies all TILE_N columns.
// Compile time: X_VEC (8, 4 or 1); X_ALONG_DEPTH; B_OVERLAPS, if its lines do in memory; and those of half.h.
#define A_OUTER TILE_M
#define B_OUTER TILE_N
// With buffers to spare, a step's products may still run while the next step's are issued.
#define PENDING (WGMMA && STAGES > 3)
#define AHEAD (STAGES - 1 - PENDING)

// Vectors are copied as they lie. Single elements are transposed on the way, so that a work-item stores eight at once.
#define DEPTH_IN_LINE(X) (X##_ALONG_DEPTH != (X##_VEC == 1))

// In a shallow product every work-group reads the same few weights. They would queue at one slice of the L2 cache.
#define SHALLOW (TILE_M + TILE_N <= 192)
// For the same reason, lines past the edge are zeroed and do not repeat the last one.
#define A_LEFT (c->rows.count - tile->row)
#define B_LEFT (c->columns.count - tile->column)
#define A_IS_SHARED (SHALLOW && CHANNELS_ARE_ROWS)
#define B_IS_SHARED (B_OVERLAPS || (SHALLOW && !CHANNELS_ARE_ROWS))

// Copies 16 or 8 bytes, or zeros in their place. Those that are read again go through the L1 cache.
INLINE void copy_async(local uchar *to, global const Element *from, bool present, const int bytes,
                       const bool is_shared) {
#if EMULATED
    for (int i = 0; i < bytes / 2; i++) ((local Element *)to)[i] = present ? from[i] : 0;
#else
#define COPY_ASYNC(kind, size)                                                                      \
    asm volatile("{.reg .pred p; setp.eq.u32 p, %2, 0; cp.async." kind " [%0], [%1], " size ", p;}" \
                 ::"r"(ADDRESS(to)), "l"(from), "r"((uint)present) : "memory")
    if (bytes == 16 && is_shared)
        COPY_ASYNC("ca.shared.global", "16");
    else if (bytes == 16)
        COPY_ASYNC("cg.shared.global.L2::128B", "16");
    else
        COPY_ASYNC("ca.shared.global.L2::128B", "8");
#endif
}

// Vectors: neighbouring work-items fill one line.
#define LANES(X) (64 / X##_VEC)
#define LINES(X) (THREADS / LANES(X))
#define IN_LINE(X) (ITEM % LANES(X) * X##_VEC)
#define DEFINE_COPY(X)                                                                                                 \
    INLINE void X##_load(const Contraction *c, const Tile *tile, global const Element *operand, const Position *slots, \
                         local const Position *table, int first_depth, local uchar *lines) {                           \
        UNROLL for (int j = 0; j < (X##_ALONG_DEPTH ? 1 : TILE_K / LINES(X)); j++) {                                   \
            const int k = X##_ALONG_DEPTH ? IN_LINE(X) : ITEM / LANES(X) + j * LINES(X);                               \
            const Position at = X##_depth(c, first_depth + k);                                                         \
            UNROLL for (int i = 0; i < X##_SLOTS; i++) {                                                               \
                const int line = X##_ALONG_DEPTH ? i * LINES(X) : 64 * i + j * LINES(X);                               \
                copy_async(lines + swizzled(ITEM / LANES(X), 2 * IN_LINE(X)) + line * LINE_BYTES,                      \
                           operand + (slots[i].offset + at.offset),                                                    \
                           (first_depth + k < tile->depth_end) & (X##_SLOT_AT(i) < X##_LEFT) &                         \
                               PRESENT(X, c, slots[i], at),                                                            \
                           2 * X##_VEC, X##_IS_SHARED);                                                                \
            }                                                                                                          \
        }                                                                                                              \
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
                    const uint swizzled_chunk = X##_ALONG_DEPTH ? byte_of(0, far, near) : byte_of(1, near, far);       \
                    *(local uint4 *)(lines + swizzled_chunk) =                                                         \
                        (uint4)(v[e], v[e + 2], v[e + 4], v[e + 6]) +                                                  \
                        (uint4)(v[e + 1], v[e + 3], v[e + 5], v[e + 7]) * 65536;                                       \
                }                                                                                                      \
            }                                                                                                          \
        }                                                                                                              \
    }
#define BATCH(X) (CHUNKS(X) < 4 ? CHUNKS(X) : 4)  // chunks whose loads are in flight together

#define SLOTS(X)                                                             \
    (X##_VEC == 1 ? (X##_ALONG_DEPTH ? 1 : X##_OUTER / NEAR(X))              \
                  : X##_ALONG_DEPTH ? X##_OUTER / LINES(X) : X##_OUTER / 64)
#define SLOT_AT(X, i)                                                                           \
    (X##_VEC == 1 ? ITEM % NEAR(X) + (i) * NEAR(X)                                              \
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
#define FILL_OUTER_TABLE(X, table)                                                            \
    if (X##_VEC == 1 && X##_ALONG_DEPTH)                                                      \
        for (int i = ITEM; i < X##_OUTER; i += THREADS) table[i] = X##_outer(c, &tile, i, 1);
#define FILL_DEPTH_TABLE(X, table, step)                                                         \
    if (X##_VEC == 1 && !X##_ALONG_DEPTH && ITEM < TILE_K)                                       \
        TABLE_OF_STEP(X, table, step)[ITEM] = X##_depth(c, tile.depth + (step) * TILE_K + ITEM);

#define OWN_BLOCK(block) (64 * (WARPGROUP * BLOCKS + (block)))

#define PITCH (TILE_N + 8)
#define PAIR_AT(block, i) ((OWN_BLOCK(block) + PAIR_ROW(i)) * PITCH + PAIR_COLUMN(i))

#if CAN_STORE_NARROW
// `row` and `column` are those of the block's first sum.
INLINE uint narrow_pair(const Contraction *c, const Tile *tile, const Epilogue *epilogue, const float sums[SUMS],
                        const int i, int row, int column) {
    row = min(row + PAIR_ROW(i), c->rows.count - 1), column = min(column + PAIR_COLUMN(i), c->columns.count - 2);
    const float2 pair = epilogue->alpha * (float2)(sums[i], sums[i + 1]);
    return NARROWED(refine_pair(epilogue, pair, CHANNEL_AND_PIXEL(c, tile->group, row, column)));
}
#endif

INLINE void store_sums(const Contraction *c, const Tile *tile, const Epilogue *epilogue, float sums[BLOCKS][SUMS],
                       local uchar *room) {
    const Staged staged = {tile->row, tile->column, c->rows.count, c->columns.count,
                           TILE_M, TILE_N, PITCH, THREADS, ITEM};
#if CAN_STORE_NARROW
    if (STORES_NARROW(c, epilogue) && c->store_width > 1) {
        UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int i = 0; i < SUMS; i += 2)
            *(local uint *)(room + 2 * PAIR_AT(block, i)) =
                narrow_pair(c, tile, epilogue, sums[block], i, tile->row + OWN_BLOCK(block), tile->column);
        barrier(CLK_LOCAL_MEM_FENCE);
        local const Element *values = (local const Element *)room;
        if (c->store_width == 8)
            FOR_EACH_STORE(staged, 8, "unroll 4", COPY_OUT(uint4))
        else
            FOR_EACH_STORE(staged, 4, "unroll 4", COPY_OUT(uint2))
        return;
    }
#endif
    UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int i = 0; i < SUMS; i += 2)
        *(local float2 *)(room + 4 * PAIR_AT(block, i)) = (float2)(sums[block][i], sums[block][i + 1]);
    barrier(CLK_LOCAL_MEM_FENCE);
    store_floats(c, tile, epilogue, staged, (local const float *)room);
}

#define STORAGE_BYTES (STAGES * STAGE_BYTES > TILE_M * PITCH * 4 ? STAGES * STAGE_BYTES : TILE_M * PITCH * 4)

// Starts the loads of a step. Past the last step it only keeps the count of copy groups in step.
#define LOAD_STEP(step)                                                                           \
    if ((step) < steps) {                                                                         \
        local uchar *lines = stages + (uint)(step) % STAGES * STAGE_BYTES;                        \
        const int depth = tile.depth + (step) * TILE_K;                                           \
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
    RETURN_IF_SET(skip);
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

    float sums[BLOCKS][SUMS];
    UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int i = 0; i < SUMS; i++) sums[block][i] = 0.0f;
    const int warpgroup = own_warpgroup();
    // The steps before 0 only load: a second copy of that code would make the build a third longer.
    int step = -AHEAD;
    _Pragma("nounroll") do {
        if (step >= 0) {
            AWAIT_COPIES(AHEAD - 1);
            PUBLISH_STAGE();
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        local const uchar *stage = stages + (uint)step % STAGES * STAGE_BYTES;
        const Operand left = {stage + warpgroup * BLOCKS * PANEL_BYTES, DEPTH_IN_LINE(A)};
        const Operand right = {stage + TILE_M * LINE_BYTES, DEPTH_IN_LINE(B)};
        if (WGMMA && step >= 0) multiply(left, right, sums);
        LOAD_STEP(step + AHEAD)
        if (!WGMMA && step >= 0) multiply(left, right, sums);
        AWAIT_PRODUCTS(PENDING * BLOCKS);
    } while (++step < steps);
    AWAIT_PRODUCTS(0);
    UNROLL for (int block = 0; block < BLOCKS; block++) HOLD_SUMS(sums[block]);
    barrier(CLK_LOCAL_MEM_FENCE);

    const Epilogue epilogue = EPILOGUE;
    store_sums(c, &tile, &epilogue, sums, stages);
}
