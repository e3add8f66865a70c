// The products of the two loops for float32. With SPLIT, each value is the sum of a high and a low TF32 number, and
// three products give float32's accuracy; without it there is one product of the values rounded to TF32.
//
// A, the large or windowed operand, goes from global memory straight into the registers that the instruction reads.
// B lies split in a stage. Each warpgroup multiplies 64 rows by all TILE_N columns, 32 of depth a step.
// Compile time: A_VEC (4 along the depth, 2 along the rows, or 1); A_ALONG_DEPTH; those of tf32.h and tensor_cores.h.
#define PART_BYTES (TILE_N * LINE_BYTES)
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

// Eight depths of several digits are too many for each work-item to work out, so a warp puts a step's in a table.
#define HAS_TABLE (A_VEC < 4 && DEPTH_DIGITS > 1)
DEFINE_SLOTS(A)
DEFINE_FETCH(A, HAS_TABLE ? table[A_DEPTH_AT(j)] : A_depth(c, depth))

typedef uint4 Fragments[PARTS][TILE_K / 8];

INLINE void split_a(A_Values values, Fragments a) {
    UNROLL for (int k = 0; k < TILE_K / 8; k++) {
        const float4 x = (float4)(A_VALUE(values, 0, 2 * k), A_VALUE(values, 1, 2 * k), A_VALUE(values, 0, 2 * k + 1),
                                  A_VALUE(values, 1, 2 * k + 1));
        const float4 high = HIGH(4, x);
        a[0][k] = as_uint4(high);
        if (SPLIT) a[PARTS - 1][k] = as_uint4(LOW(4, x, high));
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
