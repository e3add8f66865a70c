// What the float32 loop shares with the kernel that prepares its operand B.
// Compile time: TERMS, the MMAs for each product. That is 1, or in 3xTF32 3, or 2 with its small terms in bfloat16.
#define IS_3X (TERMS > 1)
#define TILE_K TF32_K
#define PARTS (IS_3X ? 2 : 1)

// The order of a step's K indices where A has vectors along them. It is its own inverse.
#define IN_VECTOR_ORDER(kk) ((kk) / 16 * 16 + (kk) % 4 * 4 + (kk) / 4 % 4)

// HIGH is the nearest TF32 number. The tensor cores ignore the last 13 bits, so LOW needs no rounding of its own.
#if IS_3X
// Veltkamp's split, of 2^16 x: the scale lifts the last bit of a subnormal float to that of a subnormal bfloat16,
// so tiny values keep their digits. From 2^99 on it gives NaN, and the sum is redone.
#define HIGH(N, x) fma(x, (FLOATS(N))-0x1p29f, (x) * (0x1p29f + 0x1p16f))
#define LOW(N, x, high) fma(x, (FLOATS(N))0x1p16f, -(high))
#else
#define HIGH NEAREST_TF32
#define LOW(N, x, high) (x)
#endif

// The second part of each operand is the low one. With two terms it is both, as a pair of bfloat16 whose order is
// opposite in A and B.
#if TERMS == 2
INLINE float pairs_1(float first, float second) { return as_float(narrow_bf16_2((float2)(first, second))); }
INLINE float4 pairs_4(float4 first, float4 second) {
    return (float4)(pairs_1(first.x, second.x), pairs_1(first.y, second.y), pairs_1(first.z, second.z),
                    pairs_1(first.w, second.w));
}
#define SECOND_OF_A(N, x, high) pairs_##N(LOW(N, x, high), high)
#define SECOND_OF_B(N, x, high) pairs_##N(high, LOW(N, x, high))
#else
#define SECOND_OF_A LOW
#define SECOND_OF_B LOW
#endif

// The tensor cores truncate, so in 3xTF32 each step starts from zero, and is added to the total in float arithmetic.
// That also takes both operands' scales off.
#define ADD_STEP(acc, step_acc) \
    if (IS_3X) UNROLL for (int i = 0; i < ACCUMULATORS; i++) acc[i] = fma(step_acc[i], 0x1p-32f, acc[i])

// B as it is prepared: for each group, tile of columns and step, an image of a stage. This gives its number.
INLINE long image_at(const Contraction *c, uint tile_columns, int group, int column, int k) {
    const uint tiles = (c->columns.count + tile_columns - 1) / tile_columns;
    return ((long)group * tiles + column / tile_columns) * ((uint)(c->k.count + TILE_K - 1) / TILE_K) +
           (uint)k / TILE_K;
}
