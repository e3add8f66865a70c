// What the float32 loop shares with the kernel that prepares its operand B. Compile time: SPLIT.
#define TILE_K 32
#define PARTS (SPLIT ? 2 : 1)

// The order of a step's depths where A has vectors along them. It is its own inverse.
#define IN_VECTOR_ORDER(k) ((k) / 16 * 16 + (k) % 4 * 4 + (k) / 4 % 4)

// The nearest TF32 number. The tensor cores ignore the last 13 bits, so the low part needs no rounding of its own.
// The first form is exact and can turn a NaN into 0, which the low part makes up for; the second only adds half a
// place.
#if SPLIT
#define HIGH(N, x) VECTOR(as_float, N)((VECTOR(as_uint, N)(x) + 0x1000u) & 0xffffe000u)
#else
#define HIGH(N, x) ((x) + 0x1p-11f * VECTOR(as_float, N)(VECTOR(as_uint, N)(x) & 0xff800000u))
#endif

// B as it is prepared: for each group, tile of columns and step, an image of a stage. This gives its number.
INLINE long image_at(const Contraction *c, uint tile_columns, int group, int column, int depth) {
    const uint tiles = (c->columns.count + tile_columns - 1) / tile_columns;
    return ((long)group * tiles + column / tile_columns) * ((uint)(c->depth.count + TILE_K - 1) / TILE_K) +
           (uint)depth / TILE_K;
}
