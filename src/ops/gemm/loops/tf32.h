// What the float32 loop shares with the kernel that prepares its operand B. Compile time: SPLIT.
#define TILE_K 32
#define PARTS (SPLIT ? 2 : 1)

// The order of a step's depths where A has vectors along them. It is its own inverse.
#define IN_VECTOR_ORDER(k) ((k) / 16 * 16 + (k) % 4 * 4 + (k) / 4 % 4)

// HIGH is the nearest TF32 number. The tensor cores ignore the last 13 bits, so LOW needs no rounding of its own.
#if SPLIT
// Veltkamp's split, of 2^13 x: the scale lifts the last bit of a subnormal float to that of a subnormal TF32 number,
// so tiny values keep their digits. From 2^102 on it gives NaN, and the sum is redone.
#define HIGH(N, x) fma(x, (FLOATS(N))-0x1p26f, (x) * (0x1p26f + 0x1p13f))
#define LOW(N, x, high) fma(x, (FLOATS(N))0x1p13f, -(high))
#else
// Adding half a place is enough.
#define HIGH(N, x) ((x) + 0x1p-11f * VECTOR(as_float, N)(VECTOR(as_uint, N)(x) & 0xff800000u))
#define LOW(N, x, high) (x)
#endif
// Takes both operands' scales off a step's products.
#define ADD_STEP(sums, step_sums) \
    if (SPLIT) UNROLL for (int i = 0; i < SUMS; i++) sums[i] = fma(step_sums[i], 0x1p-26f, sums[i])

// B as it is prepared: for each group, tile of columns and step, an image of a stage. This gives its number.
INLINE long image_at(const Contraction *c, uint tile_columns, int group, int column, int depth) {
    const uint tiles = (c->columns.count + tile_columns - 1) / tile_columns;
    return ((long)group * tiles + column / tile_columns) * ((uint)(c->depth.count + TILE_K - 1) / TILE_K) +
           (uint)depth / TILE_K;
}
