// Hopper's instructions in plain OpenCL C, so that the main loops and epilogues round them can be tested on any device.
// On m16n8.h.
#undef UNROLL
#define UNROLL _Pragma("nounroll")  // a CPU's compiler takes minutes over the unrolled loops

#define WIDEN_f16(pointer) vload_half(0, (local const half *)(pointer))
#define WIDEN_bf16(pointer) as_float((uint) * (local const ushort *)(pointer) << 16)
#define WIDEN_f32(pointer) 0.0f  // never run

INLINE float truncated(uint bits) { return as_float(bits & 0xffffe000u); }

INLINE void add_products(Operand a, Operand b, Accumulator *acc, const int blocks, const int n, int from, int to) {
    UNROLL for (int block = 0; block < blocks; block++) UNROLL for (int i = 0; i < n / 2; i++) {
        Accumulator *sum = acc + block * n / 2 + i;
        UNROLL for (int k = from; k < to; k++) {
#if INTEGER_SUM
            const int2 products = convert_int2(*(local const char2 *)(a.panels + byte_of(true, 64 * block + ACC_ROW(i), k))) *
                                  convert_int2(*(local const char2 *)(b.panels + byte_of(true, ACC_COLUMN(i), k)));
            *sum += products.x + products.y;
#elif HOLDS_TF32
            if (k % 2 == 0)
                *sum += truncated(*(local const uint *)(a.panels + byte_of(true, 64 * block + ACC_ROW(i), k))) *
                        truncated(*(local const uint *)(b.panels + byte_of(true, ACC_COLUMN(i), k)));
#else
            *sum += JOIN(WIDEN_, DATA)(a.panels + byte_of(a.is_k_major, 64 * block + ACC_ROW(i), k)) *
                    JOIN(WIDEN_, DATA)(b.panels + byte_of(b.is_k_major, ACC_COLUMN(i), k) -
                                       ACC_COLUMN(i) / 64 * b.overlap * LINE_BYTES);
#endif
        }
    }
}

INLINE void mma(Operand a, Operand b, Accumulator *acc, const int blocks, const int n, int depth) {
    add_products(a, b, acc, blocks, n, 0, depth);
}

// Hopper has no slices; these stand in for Ampere's. As there, local memory is read when one is loaded.
#define SLICE_K 16
typedef struct {
    Accumulator products[128];
} Slice;
#define pinned_address(pointer) (pointer)

INLINE void load_slice(Slice *slice, Operand a, Operand b, uint stage, const int k, const int blocks, const int n) {
    UNROLL for (int i = 0; i < blocks * n / 2; i++) slice->products[i] = 0;
    a.panels += stage, b.panels += stage;
    add_products(a, b, slice->products, blocks, n, k, k + SLICE_K);
}

INLINE void mma_slice(const Slice *slice, Accumulator *acc, const int blocks, const int n) {
    UNROLL for (int i = 0; i < blocks * n / 2; i++) acc[i] += slice->products[i];
}

INLINE void mma_from_local(float *acc, const int n, local const uchar *a, const int a_lines, local const uchar *b, const int depth, local uint *exchange) {
    UNROLL for (int i = 0; i < n / 2; i++) {
        acc[i] = 0.0f;
        UNROLL for (int k = 0; k < depth; k++)
            acc[i] += JOIN(WIDEN_, DATA)(a + swizzled(k / 64 * a_lines + ACC_ROW(i), k % 64 * 2)) *
                      JOIN(WIDEN_, DATA)(b + swizzled(k / 64 * n + ACC_COLUMN(i), k % 64 * 2));
    }
}

INLINE void mma_in_halves(const Operand a, const Operand b, float *acc, const int n) {
    UNROLL for (int i = 0; i < n / 2; i++) {
        acc[i] = 0.0f;
        FOR_EACH_HALF_TERM(term, k) UNROLL for (int e = k; e < k + 16; e++)
            acc[i] += WIDEN_f16(a.panels + byte_of(a.is_k_major, ACC_ROW(i), e + 16 * A_PART(term, 3))) *
                      WIDEN_f16(b.panels + byte_of(b.is_k_major, ACC_COLUMN(i), e + 16 * B_PART(term)));
    }
}

// Work-items pass values, and their fragments of A, to each other through local memory.
#define CHAIN_EXCHANGE(k) (THREADS * (k) / 4)

INLINE float shuffle_xor(float value, const int lanes, local float *exchange) {
    barrier(CLK_LOCAL_MEM_FENCE);
    exchange[ITEM] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    return exchange[ITEM ^ lanes];
}

INLINE void mma_from_registers(float *acc, const int n, const uint *a, local const uchar *b, const int depth, local uint *exchange) {
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < depth / 4; i++) exchange[ITEM * depth / 4 + i] = a[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < n / 2; i++) UNROLL for (int k = 0; k < depth; k++) {
        local const uint *pair = exchange + (ITEM / 4 * 4 + k % 8 / 2) * depth / 4 + k / 8 * 2 + i / 2 % 2;
        acc[i] += JOIN(WIDEN_, DATA)((local const ushort *)pair + k % 2) *
                  JOIN(WIDEN_, DATA)(b + swizzled(ACC_COLUMN(i) / 64 * depth + k, ACC_COLUMN(i) % 64 * 2));
    }
}

#define TF32_EXCHANGE (THREADS * 8)

INLINE void mma_tf32(Fragments a, local const uchar *b, float *acc, const int n, const int terms, local uint4 *exchange) {
    UNROLL for (int i = 0; i < (terms > 1 ? 8 : 4); i++) exchange[ITEM * 8 + i] = a[i / 4][i % 4];
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < n / 2; i++) {
        if (terms > 1) acc[i] = 0.0f;
        FOR_EACH_TF32_TERM(term, k, terms) UNROLL for (int e = 0; e < 8; e++) {
            local const uint *left = (local const uint *)(exchange + (ITEM / 4 * 4 + e % 4) * 8 + A_PART(term, terms) * 4 + k);
            const uint right = swizzled(B_PART(term) * n + ACC_COLUMN(i), 4 * (8 * k + e));
            const uint x = left[e / 4 * 2 + i / 2 % 2], y = *(local const uint *)(b + right);
            acc[i] += IS_IN_BF16(term, terms) ? dot(widen_bf16_2(x), widen_bf16_2(y)) : truncated(x) * truncated(y);
        }
    }
}

// The whole work-group does what one TMA load would.
INLINE void copy_box(const TensorMap *map, global const uchar *tensor, const int at[TMA_RANK], local uchar *lines) {
    for (int element = ITEM; element < map->box_bytes / 2; element += THREADS) {
        long offset = map->start;
        bool is_inside = true;
        for (int axis = 0, rest = element; axis < TMA_RANK; axis++) {
            const int count = map->box[axis] / map->spacings[axis];
            const int position = at[axis] + rest % count * map->spacings[axis];
            rest /= count;
            is_inside &= position >= 0 && position < map->lengths[axis];
            offset += position * map->strides[axis];
        }
#if HOLDS_TF32
        const float whole = is_inside ? *(global const float *)(tensor + offset - element % 2 * 2) : 0.0f;
        const ushort bits = as_uint(NEAREST_TF32(1, whole)) >> element % 2 * 16;
#else
        const ushort bits = is_inside ? *(global const ushort *)(tensor + offset) : 0;
#endif
        *(local ushort *)(lines + swizzled(element / map->box[0], element % map->box[0] * 2)) = bits;
    }
}
