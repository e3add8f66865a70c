// The eight reductions, as three kinds of kernel: a sum, a product or the largest of the terms.
// Compile time: KIND, INDICES, SKIPS_NAN (in a sum or a product), and those of reduction.h.
#define SUM 0
#define PRODUCT 1
#define LARGEST 2

typedef struct {
    int absolute, squared;  // of each term; a sum of squares gives its root
    int negated;            // the terms and the result, which makes the largest the smallest
    int propagates_nan;     // through a comparison

} Options;

struct Arguments {
    global STORAGE(KEPT) *result;
    global int *indices;
    Options options;
    real divisor, alpha, beta;
};

struct Constants {
    int unused;
};

enum { VALUE, INDEX };  // INDEX holds an integer's bits
#define AS_REAL VECTOR(JOIN(as_, REAL), VEC)
#define AS_WHOLE VECTOR(JOIN(as_, WHOLE), VEC)
#define NO_INDEX INT_MAX

INLINE State empty_state(void) {
    State state;
    state.of[VALUE] = KIND == SUM ? 0.0f : KIND == PRODUCT ? 1.0f : -INFINITY;
#if INDICES
    state.of[INDEX] = AS_REAL((wholev)NO_INDEX);
#endif
    return state;
}

INLINE void prepare(Constants *constants, const Arguments *arguments, const Coordinate *coordinate) {}

INLINE State merge(State a, State b, const Arguments *arguments) {
    const realv old = a.of[VALUE], new = b.of[VALUE];
#if KIND == LARGEST
    const wholev spreads = new != new && (wholev)arguments->options.propagates_nan != 0;
#if INDICES
    // Of equal values the first wins, and of NaNs the last.
    const wholev earlier = AS_WHOLE(b.of[INDEX]) < AS_WHOLE(a.of[INDEX]);
    const wholev later = AS_WHOLE(b.of[INDEX]) > AS_WHOLE(a.of[INDEX]);
    const wholev wins = new > old || (new == old &&earlier) || (spreads && (old == old || later));
    a.of[INDEX] = wins ? b.of[INDEX] : a.of[INDEX];
#else
    const wholev wins = new > old || spreads;
#endif
    a.of[VALUE] = wins ? new : old;
#else
    a.of[VALUE] = KIND == SUM ? old + new : old *new;
#endif
    return a;
}

INLINE State absorb(State state, Element element, const Constants *constants, const Arguments *arguments) {
    const Options options = arguments->options;
    realv x = KIND != PRODUCT && options.absolute ? fabs(element.of[0]) : element.of[0];
    if (SKIPS_NAN) x = x == x ? x : empty_state().of[VALUE];
    State term;
    term.of[VALUE] = KIND == SUM && options.squared ? x * x : KIND == LARGEST && options.negated ? -x : x;
#if INDICES
    term.of[INDEX] = AS_REAL(element.number);
#endif
    return merge(state, term, arguments);
}

INLINE void finish(Constants *constants, State state, const Arguments *a, const Coordinate *coordinate, bool writes) {
    if (!writes) return;
    realv value = state.of[VALUE];
    if (KIND == SUM && a->options.squared) value = sqrt(value);
    if (KIND == SUM && a->divisor != 1) value /= a->divisor;
    if (KIND == LARGEST && a->options.absolute) value = value < 0 ? (realv)0 : value;  // if there was no number
    if (KIND == LARGEST && a->options.negated) value = -value;
    blend_kept(value, a->alpha, a->beta, a->result, coordinate);
#if INDICES
    const union {
        realv all;
        WHOLE lane[VEC];
    } index = {state.of[INDEX]};
    global int *indices = a->indices + coordinate->at.of[OUTPUT_NUMBER];
    EACH_LANE(i, coordinate->lanes)
        indices[i * coordinate->lane_strides.of[OUTPUT_NUMBER]] = index.lane[i] == NO_INDEX ? 0 : index.lane[i];
#endif
}

KERNEL(GROUP_SIZE)
reduce_tensor(REDUCTION_PARAMETERS, BUFFER_OFFSET(result), BUFFER_OFFSET(indices), Options options, real divisor,
              real alpha, real beta) {
    const Arguments arguments = {AT(STORAGE(KEPT), result), AT(int, indices), options, divisor, alpha, beta};
    REDUCE(arguments);
}
