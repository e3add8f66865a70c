// Softmax and its gradient. The input is x; backward, the inputs are y and dy.
// Compile time: BACKWARD, LOGARITHM, and those of reduction.h.
struct Arguments {
    float alpha, beta;
};

INLINE void prepare(Constants *constants, const Arguments *arguments, const Coordinate *coordinate) {}

// x is at most 0, and a result below FLT_MIN may be 0.
INLINE realv exponential(realv x) {
#if DEVICE_PTX
    // The product's rounding is no larger than that of the subtraction that made x.
    Lanes power = {x * M_LOG2E_F};
    UNROLL for (int i = 0; i < VEC; i++) asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power.lane[i]));
    return power.all;
#elif DEVICE_CPU
    // Faster than PoCL's exp, which takes any argument. This is 2^n exp(r) with |r| <= ln(2) / 2, where Taylor's
    // series to r^7 is within a tenth of an ulp. Adding 1.5 * 2^23 rounds n into the low bits.
    const realv rounded = x * M_LOG2E_F + 0x1.8p23f, n = rounded - 0x1.8p23f;
    const realv r = x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f;
    const realv tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
    const realv series = 1.0f + r * (1.0f + r * (0.5f + r * (1.0f / 6 + r * tail)));
    const realv power = VECTOR(as_float, VEC)((VECTOR(as_uint, VEC)(rounded) + 127u) << 23);
    return x < -87.33f ? (realv)0.0f : series * power;
#else
    return exp(x);
#endif
}

#if !BACKWARD
enum { LARGEST, SUM };  // SUM adds up exp(x - LARGEST)

struct Constants {
    realv largest, normaliser;
};

// Not -infinity, so that a masked input's distance from it is never NaN.
INLINE State empty_state(void) { return (State){{(realv)(-FLT_MAX), (realv)0.0f}}; }

INLINE State merge(State a, State b, const Arguments *arguments) {
    const realv rise = b.of[LARGEST] - a.of[LARGEST], ratio = exponential(-fabs(rise));
    a.of[SUM] = rise > 0.0f ? a.of[SUM] * ratio + b.of[SUM] : b.of[SUM] * ratio + a.of[SUM];
    a.of[LARGEST] = rise > 0.0f ? b.of[LARGEST] : a.of[LARGEST];
    return a;
}

INLINE State absorb(State state, Element element, const Constants *constants, const Arguments *arguments) {
    return merge(state, (State){{element.of[0], (realv)1.0f}}, arguments);
}

INLINE void finish(Constants *constants, State state, const Arguments *arguments, const Coordinate *coordinate, bool writes) {
    const realv sum = state.of[LARGEST] == INFINITY ? (realv)NAN : state.of[SUM];
    constants->largest = state.of[LARGEST];
    constants->normaliser = LOGARITHM ? log(sum) : 1.0f / sum;
}

INLINE realv apply(Element element, const Constants *constants, const Arguments *arguments) {
    const realv shifted = element.of[0] - constants->largest;
    return LOGARITHM ? shifted - constants->normaliser : exponential(shifted) * constants->normaliser;
}
#else
struct Constants {
    realv sum;
};

INLINE State empty_state(void) { return (State){{(realv)0.0f}}; }

INLINE State merge(State a, State b, const Arguments *arguments) { return (State){{a.of[0] + b.of[0]}}; }

INLINE State absorb(State state, Element element, const Constants *constants, const Arguments *arguments) {
    const realv y = element.of[0], dy = element.of[1];
    return (State){{LOGARITHM ? state.of[0] + dy : state.of[0] + dy * y}};
}

INLINE void finish(Constants *constants, State state, const Arguments *arguments, const Coordinate *coordinate, bool writes) {
    constants->sum = state.of[0];
}

INLINE realv apply(Element element, const Constants *constants, const Arguments *arguments) {
    const realv y = element.of[0], dy = element.of[1];
    return LOGARITHM ? dy - exponential(y) * constants->sum : y * (dy - constants->sum);
}
#endif

KERNEL(GROUP_SIZE) softmax(REDUCTION_PARAMETERS, float alpha, float beta) {
    const Arguments arguments = {alpha, beta};
    REDUCE(arguments);
}
