// Applies a norm's coefficients. A second input is a residual, or dy. It reduces nothing, but in those loops the
// coefficients stay in registers. Compile time: BACKWARD, and those of activation.h and reduction.h.
struct Arguments {
    global const float *coefficients;
    long stride;
    Activation activation;
    float alpha, beta;
};

struct Constants {
    realv of[SUMS];
};

INLINE State empty_state(void) { return (State){{(realv)0.0f}}; }
INLINE State absorb(State state, Element element, const Constants *constants, const Arguments *arguments) {
    return state;
}
INLINE State merge(State a, State b, const Arguments *arguments) { return a; }
INLINE void prepare(Constants *constants, const Arguments *arguments, const Coordinate *coordinate) {}

INLINE void finish(Constants *constants, State state, const Arguments *a, const Coordinate *coordinate, bool writes) {
    UNROLL for (int i = 0; i < (BACKWARD ? SUMS : SLOPES); i++) constants->of[i] = read_kept(a->coefficients + i * a->stride, coordinate);
}

INLINE realv apply(Element element, const Constants *constants, const Arguments *arguments) {
    const realv *c = constants->of, centred = element.of[0] - c[ORIGINS], other = element.of[INPUTS - 1];
    realv z = centred * c[GAINS] + c[SHIFTS];
    if (!BACKWARD && INPUTS == 2) z += other;
    const realv y = ACTIVATE(realv, arguments->activation, z);
    if (!BACKWARD) return y;
    return GRADIENT(realv, arguments->activation, z, y, other) * c[GAINS] + (centred * c[SLOPES] + c[CONSTANTS]);
}

KERNEL(GROUP_SIZE) apply_norm(REDUCTION_PARAMETERS, BUFFER_OFFSET(coefficients), long stride, Activation activation) {
    const Arguments arguments = {AT(float, coefficients), stride, activation, 1.0f, 0.0f};
    REDUCE(arguments);
}
