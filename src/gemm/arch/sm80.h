// Ampere and later: mma.sync, on fragments that ldmatrix loads. On m16n8.h and ptx.h.
#if INTEGER_SUM
#define MMA_32_BYTES "m16n8k32.row.col.s32.s8.s8.s32"
#elif HOLDS_TF32
#define MMA_32_BYTES "m16n8k8.row.col.f32.tf32.tf32.f32"
#else
#define MMA_32_BYTES "m16n8k16.row.col.f32." TEXT(DATA) "." TEXT(DATA) ".f32"
#endif
#define MMA_SYNC(form, acc, a, b)                                                         \
    asm("mma.sync.aligned." form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
        : ACC_4(acc, 0)                                                                   \
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))

// 16 x 16 elements that start `further` after `mn`, as four 8 x 8 matrices in the order that the instructions want:
// M changes faster than K, and K faster than N. Each lane addresses one line of one matrix.
INLINE local const uchar *own_line(Operand x, const bool is_left, uint mn, const int further, const int k) {
    const uint own_mn = (is_left ? LANE / 8 % 2 : LANE / 16) * 8, own_k = (is_left ? LANE / 16 : LANE / 8 % 2) * 8;
    const uint byte = x.is_k_major ? byte_of(true, mn + own_mn + LANE % 8, own_k) ^ 2 * k
                                   : byte_of(false, mn + own_mn, own_k + LANE % 8) ^ 2 * further;
    return x.panels + byte;
}
#define FRAGMENT_AT(line, x, further, k) ldmatrix_at(line, (x.is_k_major ? further : k) * LINE_BYTES, !x.is_k_major)

INLINE uint4 load_fragment(Operand x, const bool is_left, uint mn, const int further, const int k) {
    return FRAGMENT_AT(own_line(x, is_left, mn, further, k), x, further, k);
}

INLINE void mma_16_by_16(Accumulator *acc, uint4 left, uint4 right) {
    MMA_SYNC(MMA_32_BYTES, acc, left, right.lo);
    MMA_SYNC(MMA_32_BYTES, acc + 4, left, right.hi);
}

// Under mma(), a warp takes 64 columns, and as many fragments of 16 rows as that leaves it. The squarer its part, the
// less it reads from local memory.
#define FRAGMENTS(blocks, n) ((blocks) * (n) / 64)
#define WARP_ROW(blocks, n) (WARP / ((n) / 64) * 16 * FRAGMENTS(blocks, n))
#define WARP_COLUMN(n) (WARP % ((n) / 64) * 64)
#define MMA_ROW(i, blocks, n) (WARP_ROW(blocks, n) + (i) / 32 * 16 + QUAD + (i) / 2 % 2 * 8)
#define MMA_COLUMN(i, n) (WARP_COLUMN(n) + ACC_COLUMN((i) % 32))

#define SLICE_K 16
typedef struct {
    uint4 left[4], right[4];
} Slice;

// ldmatrix adds a uniform `stage` to a register itself. A loop in slices spends a register on each line for that.
#if IN_SLICES
#define KEPT(line) pinned_address(line)
#else
#define KEPT(line) line
#endif
INLINE void load_slice(Slice *slice, Operand a, Operand b, uint stage, const int k, const int blocks, const int n) {
    UNROLL for (int i = 0; i < 16 * FRAGMENTS(blocks, n); i += 16)
        slice->left[i / 16] = FRAGMENT_AT(KEPT(own_line(a, true, WARP_ROW(blocks, n), i, k)) + stage, a, i, k);
    UNROLL for (int j = 0; j < 64; j += 16)
        slice->right[j / 16] = FRAGMENT_AT(KEPT(own_line(b, false, WARP_COLUMN(n), j, k)) + stage, b, j, k);
}

INLINE void mma_slice(const Slice *slice, Accumulator *acc, const int blocks, const int n) {
    UNROLL for (int i = 0; i < FRAGMENTS(blocks, n); i++) UNROLL for (int j = 0; j < 4; j++)
        mma_16_by_16(acc + 32 * i + 8 * j, slice->left[i], slice->right[j]);
}

INLINE void mma(Operand a, Operand b, Accumulator *acc, const int blocks, const int n, int depth) {
    UNROLL for (int k = 0; k < MMA_K; k += SLICE_K) {
        Slice slice;
        load_slice(&slice, a, b, 0, k, blocks, n);
        mma_slice(&slice, acc, blocks, n);
    }
}

#if !INTEGER_SUM
INLINE void mma_from_local(float *acc, const int n, local const uchar *a, const int a_lines, local const uchar *b, const int depth, local uint *exchange) {
    UNROLL for (int i = 0; i < n / 2; i++) acc[i] = 0.0f;
    UNROLL for (int k = 0; k < depth; k += 16) {
        const uint4 left = load_fragment((Operand){a + k / 64 * a_lines * LINE_BYTES, true}, true, 16 * WARP, 0, k % 64);
        UNROLL for (int column = 0; column < n; column += 16)
            mma_16_by_16(acc + column / 2, left, load_fragment((Operand){b + k / 64 * n * LINE_BYTES, true}, false, 0, column, k % 64));
    }
}

INLINE void mma_from_registers(float *acc, const int n, const uint *a, local const uchar *b, const int depth, local uint *exchange) {
    UNROLL for (int k = 0; k < depth; k += 16) UNROLL for (int column = 0; column < n; column += 16)
        mma_16_by_16(acc + column / 2, (uint4)(a[k / 4], a[k / 4 + 1], a[k / 4 + 2], a[k / 4 + 3]),
                     load_fragment((Operand){b + column / 64 * depth * LINE_BYTES, false}, false, 0, column % 64, k));
}

INLINE void mma_tf32(Fragments a, local const uchar *b, float *acc, const int n, const int terms, local uint4 *exchange) {
    UNROLL for (int j = 0; j < n / 8; j++) {
        uint2 right[2][TF32_K / 8];
        UNROLL for (int part = 0; part <= (terms > 1); part++) UNROLL for (int k = 0; k < TF32_K / 8; k += 2) {
            const uint byte = swizzled(8 * j + LANE % 8, 32 * k + LANE / 8 * 16);
            const uint4 both = ldmatrix(b + part * n * LINE_BYTES + byte, false);
            right[part][k] = both.lo, right[part][k + 1] = both.hi;
        }
        if (terms > 1) UNROLL for (int i = 0; i < 4; i++) acc[4 * j + i] = 0.0f;
        FOR_EACH_TF32_TERM(term, k, terms) {
            const uint4 left = a[A_PART(term, terms)][k];
            if (IS_IN_BF16(term, terms)) MMA_SYNC("m16n8k16.row.col.f32.bf16.bf16.f32", acc + 4 * j, left, right[1][k]);
            else MMA_SYNC("m16n8k8.row.col.f32.tf32.tf32.f32", acc + 4 * j, left, right[B_PART(term)][k]);
        }
    }
}
#endif
