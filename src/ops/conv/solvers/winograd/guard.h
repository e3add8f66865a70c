// The two measures of a tile or a filter that guard.rs compares. They lie where the first two points would.
// Needs transforms.h.

// The bits of magnitudes order as they do, with NaN above Inf. So unlike fmax, this keeps a NaN.
#define BITS(value) VECTOR(as_int, LANES)(value)
INLINE Lane magnitude(Lane value) { return masked(value, (Mask)0x7fffffff); }
INLINE Lane larger(Lane a, Lane b) { return VECTOR(as_float, LANES)(BITS(a) > BITS(b) ? BITS(a) : BITS(b)); }
INLINE Lane smaller(Lane a, Lane b) { return VECTOR(as_float, LANES)(BITS(a) < BITS(b) ? BITS(a) : BITS(b)); }

// A product of two squares must not underflow, which would hide an error, so a tiny peak counts as the least that is
// safe. The scale centres the range that passes on the values that networks hold.
#define SCALE 0x1p14f
#define LEAST_PEAK 0x1p-30f

INLINE void store_measures(global float *to, index_t point_stride, Lane least, Lane peak) {
    const Lane scaled = BITS(peak) == 0 ? peak : larger(SCALE * peak, (Lane)LEAST_PEAK);
    STORE(f32, LANES, SCALE * least, to);
    STORE(f32, LANES, scaled * scaled, to + point_stride);
}

// For the operand whose every element is in every sum. The least of n random magnitudes is about 1 / 2n of the peak,
// and the threshold allows for that; so an even filter must not claim more.
INLINE void store_extremes(global float *to, index_t point_stride, Lane least, Lane peak, int count) {
    store_measures(to, point_stride, smaller(least, peak * (0.5f / count)), peak);
}
