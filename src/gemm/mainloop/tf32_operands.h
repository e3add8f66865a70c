// The operands of the two main loops for float32. In 3xTF32, each value is the sum of a high and a low TF32 number, and
// three terms give float32's accuracy. Otherwise there is one MMA, of the values rounded to TF32.
//
// A, the large or windowed operand, goes from global memory straight into its fragments. B lies split in a stage. Each
// warpgroup has one block of TILE_N columns. Needs NVIDIA's fragment layout.
// Compile time: A_VEC (4 along K, 2 along the rows, or 1); A_K_MAJOR; B_IS_PREPARED; and those of tf32_split.h.
#define PART_BYTES (TILE_N * LINE_BYTES)
#define STAGE_BYTES (PARTS * PART_BYTES)

// The instruction gives a work-item rows QUAD and QUAD + 8, and every fourth K from QUAD_LANE. Any order of rows
// and K indices will do, so it takes two neighbouring rows; and, if A has vectors along K, neighbouring K indices.
#define OWN_ROW (64 * WARPGROUP + 16 * WARP + 2 * QUAD)
#define REORDERED(kk) (A_VEC == 4 ? IN_VECTOR_ORDER(kk) : (kk))
#define A_SLOTS (A_VEC == 2 ? 1 : 2)
#define A_K_SLOTS (A_VEC == 4 ? 2 : 8)
#define A_SLOT_AT(i) (OWN_ROW + (i))
#define A_K_AT(j) (A_VEC == 4 ? 16 * (j) + 4 * QUAD_LANE : 4 * (j) + QUAD_LANE)
#if A_VEC == 4
#define A_VALUE(values, row, e) values[row][(e) / 4][(e) % 4]
#elif A_VEC == 2
#define A_VALUE(values, row, e) values[0][e][row]
#else
#define A_VALUE(values, row, e) values[row][e][0]
#endif

// Eight K indices of several modes are too many for each work-item to work out, so a warp puts a step's in a table.
#define HAS_TABLE (A_VEC < 4 && K_MODES > 1)
// Past the end of K the table can repeat the last index, which saves a test for each load. A prepared B has zeros there,
// and a sum that they make NaN is redone.
#define REPEATS_LAST_K (HAS_TABLE && B_IS_PREPARED && IS_3X)
DEFINE_SLOTS(A)
DEFINE_FETCH(A, HAS_TABLE ? table[A_K_AT(j)] : A_k(c, k), REPEATS_LAST_K)

INLINE void split_a(A_Values values, Fragments a) {
    UNROLL for (int kk = 0; kk < TILE_K / 8; kk++) {
        const float4 x = (float4)(A_VALUE(values, 0, 2 * kk), A_VALUE(values, 1, 2 * kk), A_VALUE(values, 0, 2 * kk + 1),
                                  A_VALUE(values, 1, 2 * kk + 1));
        const float4 high = HIGH(4, x);
        a[0][kk] = as_uint4(high);
        if (IS_3X) a[1][kk] = as_uint4(SECOND_OF_A(4, x, high));
    }
}
