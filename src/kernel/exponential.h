// EXPONENTIAL(N, x, factor) is exp(x * factor) for N floats. The product is at most 88, and a result below FLT_MIN may
// be 0.
#define EXPONENTIAL(N, x, factor) JOIN(exponential_, N)(x, factor)

#if DEVICE_PTX
// The product's rounding is no larger than that of the subtraction that made x.
INLINE float exponential_1(float x, float factor) {
    x *= factor * M_LOG2E_F;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#define DOUBLED_EXPONENTIAL(N, HALF_N)                                                             \
    INLINE float##N exponential_##N(float##N x, float factor) {                                    \
        return (float##N)(exponential_##HALF_N(x.lo, factor), exponential_##HALF_N(x.hi, factor)); \
    }
DOUBLED_EXPONENTIAL(2, 1)
DOUBLED_EXPONENTIAL(4, 2)
DOUBLED_EXPONENTIAL(8, 4)
DOUBLED_EXPONENTIAL(16, 8)
#elif DEVICE_CPU
// Faster than PoCL's exp, which takes any argument. This is 2^n exp(r) with |r| <= ln(2) / 2, where Taylor's series to
// r^7 is within a tenth of an ulp. Adding 1.5 * 2^23 rounds n into the low bits.
#define DEFINE_EXPONENTIAL(N)                                                                       \
    INLINE FLOATS(N) exponential_##N(FLOATS(N) x, float factor) {                                   \
        x *= factor;                                                                                \
        const FLOATS(N) rounded = x * M_LOG2E_F + 0x1.8p23f, n = rounded - 0x1.8p23f;               \
        const FLOATS(N) r = x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f;                             \
        const FLOATS(N) tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040))); \
        const FLOATS(N) series = 1.0f + r * (1.0f + r * (0.5f + r * (1.0f / 6 + r * tail)));        \
        const FLOATS(N) power = VECTOR(as_float, N)((VECTOR(as_uint, N)(rounded) + 127u) << 23);    \
        return x < -87.33f ? (FLOATS(N))0.0f : series * power;                                      \
    }
EACH_WIDTH(DEFINE_EXPONENTIAL)
#else
#define DEFINE_EXPONENTIAL(N) \
    INLINE FLOATS(N) exponential_##N(FLOATS(N) x, float factor) { return exp(x * factor); }
EACH_WIDTH(DEFINE_EXPONENTIAL)
#endif
