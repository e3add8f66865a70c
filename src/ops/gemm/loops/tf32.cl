// The tensor-core loop for float32. With SPLIT, each value is the sum of a high and a low TF32 number, and three
// products give float32's accuracy; without it there is one product of the values rounded to TF32.
//
// A, the large or windowed operand, goes from global memory straight into the registers that the instruction reads.
// B is split on its way into local memory; or, if PREPARED, prepare_tf32.cl has split it and the copy engine brings it.
// Each warpgroup multiplies 64 rows by all TILE_N columns, 32 of depth a step.
// Compile time: SPLIT; PREPARED; STAGES; A_VEC (4 along the depth, 2 along the rows, or 1); B_VEC (4 or 1);
// X_ALONG_DEPTH; OUT_ALONG_ROWS; and those of tensor_cores.h.
#define PART_BYTES (TILE_N * LINE_BYTES)
// Two warpgroups meet their barrier half a step apart, so that one multiplies while the other loads.
#define STAGGERED (WGMMA && THREADS == 256)
#define STAGE_BYTES (PARTS * PART_BYTES)

// The instruction gives a work-item rows QUAD and QUAD + 8, and every fourth depth from QUAD_LANE. Any order of rows
// and depths will do, so it takes two neighbouring rows; and, if A has vectors along the depth, neighbouring depths.
#define OWN_ROW (64 * WARPGROUP + 16 * WARP + 2 * QUAD)
#define REORDERED(k) (A_VEC == 4 ? IN_VECTOR_ORDER(k) : (k))
#define A_SLOTS (A_VEC == 2 ? 1 : 2)
#define A_DEPTHS (A_VEC == 4 ? 2 : 8)
#define A_SLOT_AT(i) (OWN_ROW + (i))
#define A_DEPTH_AT(j) (A_VEC == 4 ? 16 * (j) + 4 * QUAD_LANE : 4 * (j) + QUAD_LANE)
#if A_VEC == 4
#define A_VALUE(values, row, e) values[row][(e) / 4][(e) % 4]
#elif A_VEC == 2
#define A_VALUE(values, row, e) values[0][e][row]
#else
#define A_VALUE(values, row, e) values[row][e][0]
#endif

// Eight depths of several digits are too many for each work-item to work out, so one warp does it for all.
#define HAS_TABLE (A_VEC < 4 && DEPTH_DIGITS > 1)
#define TABLE_STEPS 4
#define TABLE_OF_STEP(step) (table + (uint)(step) % TABLE_STEPS * TILE_K)
#define FILL_TABLE(step)                                                                                         \
    if (HAS_TABLE && ITEM < TILE_K) TABLE_OF_STEP(step)[ITEM] = A_depth(c, tile.depth + (step) * TILE_K + ITEM);
DEFINE_SLOTS(A)
DEFINE_FETCH(A, HAS_TABLE ? table[A_DEPTH_AT(j)] : A_depth(c, depth))

#if PREPARED
#define AHEAD 2  // the steps by which the copies run before the products

INLINE void copy_stage(global const uchar *from, local uchar *to, local ulong *gate) {
#if EMULATED
    for (int i = ITEM; i < STAGE_BYTES / 16; i += THREADS) ((local uint4 *)to)[i] = ((global const uint4 *)from)[i];
#else
    if (ITEM > 0) return;
    ARRIVE_EXPECTING(gate, STAGE_BYTES);
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 ::"r"(ADDRESS(to)), "l"(from), "n"(STAGE_BYTES), "r"(ADDRESS(gate)) : "memory");
#endif
}
#else
#if B_ALONG_DEPTH
#define B_LANES (TILE_K / B_VEC)
#define B_SLOTS (TILE_N * B_LANES / THREADS)
#define B_DEPTHS 1
#define B_SLOT_AT(i) (ITEM / B_LANES + (i) * (THREADS / B_LANES))
#define B_DEPTH_AT(j) (ITEM % B_LANES * B_VEC)
#else
// A work-item gathers the four depths of a 16-byte chunk.
#define B_LANES (THREADS / 8)
#define B_SLOTS (TILE_N / B_VEC / B_LANES)
#define B_DEPTHS 4
#if B_VEC == 1
#define B_LANE (ITEM % B_LANES)
#define B_CHUNK (ITEM / B_LANES)
#else  // eight neighbours take two vectors of four chunks, and so store to different banks
#define B_LANE (ITEM % 2 + ITEM % (THREADS / 2) / 8 * 2)
#define B_CHUNK (ITEM / 2 % 4 + ITEM / (THREADS / 2) * 4)
#endif
#define B_SLOT_AT(i) ((B_LANE + (i) * B_LANES) * B_VEC)
#define B_DEPTH_AT(j) REORDERED(B_CHUNK * 4 + (j))
#endif
DEFINE_SLOTS(B)
DEFINE_FETCH(B, B_depth(c, depth))

#define STAGE_PARTS(N, value, line, k)                               \
    {                                                                \
        const FLOATS(N) x = value, high = HIGH(N, x);                \
        local uchar *to = lines + swizzled(line, 4 * (k));           \
        *(local FLOATS(N) *)to = high;                               \
        if (SPLIT) *(local FLOATS(N) *)(to + PART_BYTES) = x - high; \
    }

INLINE void stage_b(B_Values v, local uchar *lines) {
    UNROLL for (int i = 0; i < B_SLOTS; i++) {
#if !B_ALONG_DEPTH
        UNROLL for (int e = 0; e < B_VEC; e++)
            STAGE_PARTS(4, ((float4)(v[i][0][e], v[i][1][e], v[i][2][e], v[i][3][e])), B_SLOT_AT(i) + e, 4 * B_CHUNK)
#elif B_VEC == 4 && A_VEC < 4
        STAGE_PARTS(4, ((float4)(v[i][0][0], v[i][0][1], v[i][0][2], v[i][0][3])), B_SLOT_AT(i), B_DEPTH_AT(0))
#else
        UNROLL for (int e = 0; e < B_VEC; e++) STAGE_PARTS(1, v[i][0][e], B_SLOT_AT(i), REORDERED(B_DEPTH_AT(0) + e))
#endif
    }
}
#endif

typedef uint4 Fragments[PARTS][TILE_K / 8];

INLINE void split_a(A_Values values, Fragments a) {
    UNROLL for (int k = 0; k < TILE_K / 8; k++) {
        const float4 x = (float4)(A_VALUE(values, 0, 2 * k), A_VALUE(values, 1, 2 * k), A_VALUE(values, 0, 2 * k + 1),
                                  A_VALUE(values, 1, 2 * k + 1));
        const float4 high = HIGH(4, x);
        a[0][k] = as_uint4(high);
        if (SPLIT) a[PARTS - 1][k] = as_uint4(x - high);
    }
}

// The tensor cores cut each sum short and do not round it. So a step's products start from zero, the small ones first,
// and the step is added to the total in float arithmetic. Product 0 is low A by high B, 1 the reverse, 2 both high.
#define FOR_EACH_PRODUCT(product, k)                                                                             \
    UNROLL for (int product = SPLIT ? 0 : 2; product < 3; product++) UNROLL for (int k = 0; k < TILE_K / 8; k++)
#define A_PART(product) (product == 0 ? PARTS - 1 : 0)
#define B_PART(product) (product == 1 ? PART_BYTES : 0)

#if WGMMA
#define PRODUCT(a0, a1, a2, a3, b, keep)                                                                      \
    "wgmma.mma_async.sync.aligned.m64n" TEXT(SPAN) "k8.f32.tf32.tf32 " SUM_LIST ", {" a0 "," a1 "," a2 "," a3 \
                                                     "}, " b ", " keep ", 1, 1;"

INLINE void multiply(Fragments a, local const uchar *stage, float sums[SUMS], local uint4 *exchange) {
    const ulong b = matrix_descriptor(stage);
    FOR_EACH_PRODUCT(product, k) {
        const uint4 f = a[A_PART(product)][k];
        if (product + k == 0)
            asm volatile(HOPPER FOLLOWING(PRODUCT)
                         : SUM_OPERANDS(sums)
                         : "r"(f.x), "r"(f.y), "r"(f.z), "r"(f.w), "l"(b), "n"(0));
        else
            asm volatile(HOPPER FOLLOWING(PRODUCT) : SUM_OPERANDS(sums)
                   : "r"(f.x), "r"(f.y), "r"(f.z), "r"(f.w), "l"(b + 2 * k + B_PART(product) / 16), "n"(1));
    }
}
#elif EMULATED
INLINE float cut(uint bits) { return as_float(bits & 0xffffe000u); }

INLINE void multiply(Fragments a, local const uchar *stage, float sums[SUMS], local uint4 *exchange) {
    UNROLL for (int i = 0; i < PARTS * 4; i++) exchange[ITEM * 8 + i] = a[i / 4][i % 4];
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < SUMS; i++) {
        if (SPLIT) sums[i] = 0.0f;
        FOR_EACH_PRODUCT(product, k) UNROLL for (int e = 0; e < 8; e++) {
            local const uint *f = (local const uint *)(exchange + (ITEM / 4 * 4 + e % 4) * 8 + A_PART(product) * 4 + k);
            const uint b = swizzled(i / 4 * 8 + 2 * QUAD_LANE + i % 2, 4 * (8 * k + e)) + B_PART(product);
            sums[i] += cut(f[e / 4 * 2 + i / 2 % 2]) * cut(*(local const uint *)(stage + b));
        }
    }
}
#else
INLINE void multiply(Fragments a, local const uchar *stage, float sums[SUMS], local uint4 *exchange) {
    UNROLL for (int j = 0; j < TILE_N / 8; j++) {
        uint2 b[PARTS][TILE_K / 8];
        UNROLL for (int part = 0; part < PARTS; part++) UNROLL for (int k = 0; k < TILE_K / 8; k += 2) {
            const uint4 both =
                load_matrices(stage + part * PART_BYTES + swizzled(8 * j + LANE % 8, 32 * k + LANE / 8 * 16), false);
            b[part][k] = both.lo, b[part][k + 1] = both.hi;
        }
        if (SPLIT) UNROLL for (int i = 0; i < 4; i++) sums[4 * j + i] = 0.0f;
        FOR_EACH_PRODUCT(product, k)
        MMA("m16n8k8", "tf32", sums + 4 * j, a[A_PART(product)][k], b[B_PART(product) / PART_BYTES][k]);
    }
}
#endif

#define LINES (OUT_ALONG_ROWS ? TILE_N : TILE_M)
#define LINE_LENGTH (OUT_ALONG_ROWS ? TILE_M : TILE_N)
#define PITCH (LINE_LENGTH + 4)

INLINE void stage_sums(const float sums[SUMS], local float *staged) {
    UNROLL for (int i = 0; i < SUMS; i += 4) UNROLL for (int second = 0; second < 2; second++) {
        const int column = 2 * i + 2 * QUAD_LANE;
        if (OUT_ALONG_ROWS)
            *(local float2 *)(staged + (column + second) * PITCH + OWN_ROW) =
                (float2)(sums[i + second], sums[i + second + 2]);
        else
            *(local float2 *)(staged + (OWN_ROW + second) * PITCH + column) =
                (float2)(sums[i + 2 * second], sums[i + 2 * second + 1]);
    }
}

// Splitting turns an infinity, or a value next to it, into NaN. Such a sum is worked out again the plain way.
INLINE float plain_sum(const Contraction *c, const Tile *tile, global const Element *a, global const Element *b,
                       int row, int column) {
    const Position a_outer = A_outer(c, tile, row - tile->row, 1), b_outer = B_outer(c, tile, column - tile->column, 1);
    float sum = 0.0f;
    _Pragma("nounroll") for (int depth = tile->depth; depth < tile->depth_end && !isnan(sum); depth++) {
        const Position a_depth = A_depth(c, depth), b_depth = B_depth(c, depth);
        const float factor = PRESENT(A, c, a_outer, a_depth) ? a[a_outer.offset + a_depth.offset] : 0.0f;
        sum += factor * b[b_outer.offset + b_depth.offset];
    }
    return sum;
}

INLINE void store_sums(const Contraction *c, const Tile *tile, const Epilogue *epilogue, local const float *sums,
                       global const Element *a, global const Element *b, bool is_finite) {
    const Staged staged = {tile->row, tile->column, c->rows.count, c->columns.count,
                           LINES, LINE_LENGTH, PITCH, THREADS, ITEM};
    if (c->store_width > 1 && is_finite)
        FOR_EACH_STORE(staged, OUT_VEC, "unroll 2",
                       finish(epilogue, *(local const Sums *)(sums + at), offset,
                              CHANNEL_AND_PIXEL(c, tile->group, row, column)))
    else
        FOR_EACH_STORE(staged, 1, "nounroll", {
            const float sum = SPLIT && !isfinite(sums[at]) ? plain_sum(c, tile, a, b, row, column) : sums[at];
            finish_one(epilogue, sum, offset, CHANNEL_AND_PIXEL(c, tile->group, row, column));
        })
}

INLINE void barrier_if(bool condition) {
#if STAGGERED
    asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p bar.sync 1, 256;}" ::"r"((uint)condition) : "memory");
#else
    if (condition) barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

#define STORAGE_BYTES (STAGES * STAGE_BYTES > LINES * PITCH * 4 ? STAGES * STAGE_BYTES : LINES * PITCH * 4)
#define STAGE(step) (stages + (uint)(step) % STAGES * STAGE_BYTES)
#define GATE(step) (gates + (uint)(step) % STAGES)
#define FETCH_A(step)                                                                                       \
    A_fetch(c, &tile, AT(Element, a), a_slots, TABLE_OF_STEP(step), tile.depth + (step) * TILE_K, a_values)
#define FETCH_B(step) B_fetch(c, &tile, AT(Element, b), b_slots, 0, tile.depth + (step) * TILE_K, b_values)
#define COPY_B(step)                                                                                      \
    if ((step) < steps) copy_stage(images + (index_t)(step) * (long)STAGE_BYTES, STAGE(step), GATE(step))

#if PREPARED
KERNEL(THREADS) tf32_product(PLACE(prepared), CONTRACTION_PARAMETERS) {
    local ulong gates[STAGES];
#else
KERNEL(THREADS) tf32_product(CONTRACTION_PARAMETERS) {
#endif
    local uchar storage[STORAGE_BYTES + SWIZZLE_BYTES] __attribute__((aligned(16)));
    local int all_finite;
    local Position table[TABLE_STEPS * TILE_K] __attribute__((aligned(16)));
    local uint4 exchange[EMULATED ? THREADS * 8 : 1];
    SKIP_FIRST_BUILD();
    local uchar *stages = ALIGNED(storage);
    const Contraction *c = &contraction;
    const Tile tile = own_tile(c);
    const int steps = (tile.depth_end - tile.depth + TILE_K - 1) / TILE_K;
    const int late = STAGGERED ? own_warpgroup() : 0;
    Position a_slots[A_SLOTS];
    A_Values a_values = {{{0.0f}}};
    Fragments fragments = {{(uint4)0}};
#if PREPARED
    global const uchar *images =
        AT(uchar, prepared) + image_at(c, TILE_N, tile.group, tile.column, tile.depth) * STAGE_BYTES;
#if WGMMA
    if (ITEM == 0) {
        UNROLL for (int stage = 0; stage < STAGES; stage++) EXPECT_ARRIVALS(gates + stage, 1);
        PUBLISH_GATES();
    }
#endif
    _Pragma("nounroll") for (int step = 0; step < AHEAD; step++) COPY_B(step);
#else
    Position b_slots[B_SLOTS];
    B_Values b_values = {{{0.0f}}};
    B_locate_slots(c, &tile, b_slots);
#endif

    if (ITEM == 0) all_finite = true;
    FILL_TABLE(0)
    FILL_TABLE(1)
    A_locate_slots(c, &tile, a_slots);
    if (HAS_TABLE || PREPARED) barrier(CLK_LOCAL_MEM_FENCE);

    float sums[SUMS], step_sums[SUMS];
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = step_sums[i] = 0.0f;
    // Issuing the products takes about as long as they run, so the next step's loads must be under way by then.
    // The steps before 0 only load: a second copy of that code would make the build a third longer.
    int step = STAGGERED && !PREPARED ? -2 : -1;
    _Pragma("nounroll") do {
#if PREPARED
        if (step >= 0) split_a(a_values, fragments);
        FETCH_A(step + 1);
#else
        if (step + late >= 0) {  // also keeps the assembler from putting the split off until after the barrier
            stage_b(b_values, STAGE(step + late));
            split_a(a_values, fragments);
        }
        PUBLISH_STAGE();  // before the loads, or it would wait for them
        if (step + 1 >= 0) FETCH_A(step + 1);
        if (step + late + 1 >= 0) FETCH_B(step + late + 1);
#endif
        if (step < 0) {
            if (STAGGERED) barrier_if(step + late == 0);
            continue;
        }
        FILL_TABLE(step + 2)
        barrier_if(!late);
#if PREPARED
        COPY_B(step + AHEAD);
        AWAIT(GATE(step), (uint)step / STAGES % 2);
#endif
        BEGIN_PRODUCTS();
        multiply(fragments, STAGE(step), SPLIT ? step_sums : sums, exchange);
        END_PRODUCTS();
        barrier_if(late);
        AWAIT_PRODUCTS(0);
        HOLD_SUMS(SPLIT ? step_sums : sums);
        if (SPLIT) UNROLL for (int i = 0; i < SUMS; i++) sums[i] += step_sums[i];
    } while (++step < steps);
    if (STAGGERED) barrier_if(!late);

    // The stores would fetch their channels' parameters one miss after another. This brings them all into the cache.
    const Epilogue epilogue = EPILOGUE;
    const int row = min(tile.row + ITEM % TILE_M, c->rows.count - 1);
    const int column = min(tile.column + ITEM % TILE_N, c->columns.count - 1);
    float total = refine_one(&epilogue, 0.0f, CHANNEL_AND_PIXEL(c, tile.group, row, column));
    barrier(CLK_LOCAL_MEM_FENCE);
    stage_sums(sums, (local float *)stages);
    if (SPLIT) UNROLL for (int i = 0; i < SUMS; i++) total += sums[i];
    if (!isfinite(total)) all_finite = false;
    barrier(CLK_LOCAL_MEM_FENCE);
    store_sums(c, &tile, &epilogue, (local const float *)stages, AT(Element, a), AT(Element, b), all_finite);
}
