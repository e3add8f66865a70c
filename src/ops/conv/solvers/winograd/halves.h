// If IN_HALVES, each point is stored as a high and a low half, for Contraction::in_halves. A half's range is short, so
// each input is scaled by a power of two, which comes from a bound on its points. Needs guard.h.

// The bounds follow the guard's flags: that of the image which is read in overlapping tiles, and the other input's.
#define BOUND(flags, input) AT(int, flags)[2 + (input)]

// The most that a transform multiplies a peak by.
#define IMAGE_GAIN 16.0f
#define FILTER_GAIN 2.0f

// What a point needs to be stored as halves.
typedef struct {
    float scale;
    index_t k, k_stride;
} Halves;

#if IN_HALVES
// Ends a kernel that measures an input. A maximum does not depend on the order of the atomics.
#define RAISE_BOUND(flags, input, bound)                                          \
    local int in_group;                                                           \
    if (ITEM == 0) in_group = 0;                                                  \
    barrier(CLK_LOCAL_MEM_FENCE);                                                 \
    const Lanes own = {bound};                                                    \
    int bits = 0;                                                                 \
    UNROLL for (int l = 0; l < LANES; l++) bits = max(bits, as_int(own.each[l])); \
    atomic_max(&in_group, bits);                                                  \
    barrier(CLK_LOCAL_MEM_FENCE);                                                 \
    if (ITEM == 0) atomic_max(&BOUND(flags, input), in_group)

// The scale takes a bound to between 2^14 and 2^15. The limits keep the product of two scales a normal float.
#define SCALE_EXPONENT(flags, input) (14 - clamp((BOUND(flags, input) >> 23) - 127, -48, 64))
#define SCALE_OF(flags, input) as_float((127 + SCALE_EXPONENT(flags, input)) << 23)
#define UNSCALE(flags) as_float((127 - SCALE_EXPONENT(flags, 0) - SCALE_EXPONENT(flags, 1)) << 23)

// High parts and low ones take turns along K, in runs of 16. `offset` is where the point would lie without the low ones.
INLINE void store_point(global uchar *points, index_t offset, Lane point, Halves halves) {
    Lanes high = {halves.scale * point};
    UNROLL for (int l = 0; l < LANES; l++) high.each[l] = widen_f16_2(narrow_f16_2((float2)(high.each[l], 0.0f))).x;
    global STORAGE(f16) *to = (global STORAGE(f16) *)points + (offset + halves.k / 16 * 16 * halves.k_stride);
    STORE(f16, LANES, high.whole, to);
    STORE(f16, LANES, halves.scale * point - high.whole, to + 16 * halves.k_stride);
}

// An element may be off by 2^-39 of its bound, which is the rounding of a value 2^-15 as large. This is in the units of
// the measures.
#define ERROR_OF_RANGE(flags) (0x1p-15f * (SCALE * as_float(BOUND(flags, 0))) * (SCALE * as_float(BOUND(flags, 1))))
#else
#define RAISE_BOUND(flags, input, bound)
#define SCALE_OF(flags, input) 1.0f
#define UNSCALE(flags) 1.0f
INLINE void store_point(global uchar *points, index_t offset, Lane point, Halves halves) {
    STORE(f32, LANES, point, (global float *)points + offset);
}
#define ERROR_OF_RANGE(flags) 0.0f
#endif
