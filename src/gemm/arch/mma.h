// What an architecture with matrix instructions offers. Its own header follows this one, and must define:
//   WARP_SIZE
//   ACC_ROW(i), ACC_COLUMN(i)   where a work-item's accumulator i lies in a block. For an even i, accumulator i + 1 is
//                               its right neighbour
//   mma(a, b, acc, blocks, n, depth)   adds one MMA_K step of 16-bit operands of type DATA to `blocks` blocks. Only
//                               their first `depth` count, which without TMA is all. Under
//                               INTEGER_SUM or HOLDS_TF32 both are K-major, and their bytes are int8 or TF32
// A block is 64 rows by n columns, and belongs to one warpgroup. So each work-item has n / 2 accumulators of it.
// `blocks` and n are constants, but may differ from call to call: one kernel can chain GEMMs of several shapes.
// To chain GEMMs through registers, as attention does, it also defines:
//   ACC_ROWS, ACC_AT(r, j)      a work-item has accumulators in so many rows, and this one is column j of its row r
//   ROW_LANE_BITS, shuffle_xor  the bits in which the lanes that share a row differ, and the way to their values
//   mma_from_local(acc, n, a, a_lines, b, k, exchange)   sets a block to the product of two K-major operands. Each
//                               lies as one panel for each 64 of k. Those of A have `a_lines` lines, and those of B n
//   to_operand(a, acc, n, exchange)   rounds a block's accumulators to the A of the next
//   mma_from_registers(acc, n, a, b, k, exchange)   adds the product of that and an N-major B, in panels of k lines
// MMA_BEGIN and MMA_COMMIT enclose a batch of these. `exchange` has CHAIN_EXCHANGE(k) words.
// Where mma() goes through registers, it may offer its two halves, for SLICE_K of a step: load_slice, whose operands
// lie `stage` bytes further on, and mma_slice. With them comes pinned_address.
// An architecture without asynchronous copies defines what fragments.h asks instead, and needs no mma().
// All else is optional, and fallbacks.h stands in for it. Main loops ask the Rust side whether there is TF32 or TMA.
#define WARPGROUP_SIZE 128
#define WARPGROUP (ITEM / WARPGROUP_SIZE)
#define WARP (ITEM / WARP_SIZE % (WARPGROUP_SIZE / WARP_SIZE))
#define LANE (ITEM % WARP_SIZE)

// Operands lie in local memory as lines of 128 bytes, whose 16-byte chunks are swizzled against bank conflicts.
#define LINE_BYTES 128
#define SWIZZLE_BYTES 1024  // the pattern's period, and so the alignment that it needs
INLINE uint swizzled(uint line, uint byte) { return line * LINE_BYTES + (byte ^ line % 8 * 16); }

#if INTEGER_SUM
typedef uint Accumulator;
#else
typedef float Accumulator;
#endif

// Declares `bits`: the accumulators as the epilogues take them.
#define AS_FLOATS(bits, acc, count) \
    float bits[count];              \
    UNROLL for (int i = 0; i < (count); i++) bits[i] = as_float(acc[i])

#define MMA_K 64
#define PANEL_BYTES (64 * LINE_BYTES)  // 64 rows of A or columns of B, by MMA_K

// Consecutive panels. Their lines run along K, or else along M or N.
typedef struct {
    local const uchar *panels;
    bool is_k_major;
    int overlap;  // the lines that each panel shares with the next; only under TMA, and only for an N-major B
} Operand;

INLINE uint byte_of(bool is_k_major, uint mn, uint k) {
    return is_k_major ? swizzled(mn, 2 * k) : swizzled(mn / 64 * 64 + k, mn % 64 * 2);
}

// mma_tf32(a, b, acc, n, terms, exchange) takes one TF32_K step of a block, with A in registers and B K-major in local
// memory. With more than one term both have a high part and then a second one, and the accumulators start from zero.
// With three, the second parts are the low ones. With two they are pairs of bfloat16, whose product is both small terms.
// `exchange` has TF32_EXCHANGE entries.
#define TF32_K 32
typedef uint4 Fragments[2][TF32_K / 8];

// The small terms come first, since the tensor cores truncate: low A by high B, the reverse, and then both high.
#define FOR_EACH_TF32_TERM(term, k, terms) \
    UNROLL for (int term = 3 - terms; term < 3; term++) UNROLL for (int k = 0; k < TF32_K / 8; k++)
#define IS_IN_BF16(term, terms) (terms == 2 && term == 1)
#define A_PART(term, terms) (term == 0 || IS_IN_BF16(term, terms))
#define B_PART(term) (term == 1)

// With TMA there is also mma_in_halves(a, b, acc, n), for Contraction::in_halves. It sets a block to the same three terms
// of one MMA_K step, whose slices of 16 are high and low parts in turn.
#define FOR_EACH_HALF_TERM(term, k) \
    UNROLL for (int term = 0; term < 3; term++) UNROLL for (int k = 0; k < MMA_K; k += 32)

// TMA moves a box of a tensor into swizzled lines, with zeros for whatever lies outside the tensor.
#define TMA_RANK 5
#define DESCRIPTOR_BYTES 128

typedef struct {
    long start, strides[TMA_RANK];  // in bytes
    int lengths[TMA_RANK], box[TMA_RANK];
    int spacings[TMA_RANK];  // a box takes every so many of the elements that it spans
    int box_bytes;
} TensorMap;

// With producer warps, mma_steps(steps, acc) takes a tile's steps from the ring of stages, as they fill.
typedef struct {
    Operand a, b;  // in the first stage, and at the first tap of the first box
    int count, depth, columns;
    local ulong *mbarriers;  // those that say full, and after them those that say empty
    uint stage, phase;
    int box, boxes, pitch;  // B has a ring of its own: the next box, how many there are, and their distance in bytes
    int taps, shift;        // the steps that a box serves, and their distance
    bool passes_turn;       // to the warpgroup that waits at the named barrier `turn`
    int turn;
} Steps;
