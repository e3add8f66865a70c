// Softmax and its gradient. The input is x; backward, the inputs are y and dy.
// Compile time: BACKWARD, LOGARITHM, and those of reduction.h.
struct Arguments {
    float alpha, beta;
};

INLINE void prepare(Constants *constants, const Arguments *arguments, const Coordinate *coordinate) {}

INLINE realv exponential(realv x) { return EXPONENTIAL(VEC, x, 1.0f); }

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

INLINE void finish(Constants *constants, State state, const Arguments *arguments, const Coordinate *coordinate,
                   bool writes) {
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

INLINE void finish(Constants *constants, State state, const Arguments *arguments, const Coordinate *coordinate,
                   bool writes) {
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
