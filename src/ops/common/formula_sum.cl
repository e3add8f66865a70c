// Compile time: FORMULA, and those of reduction.h.
struct Arguments {
    global STORAGE(KEPT) *result;
    float factor;
};

struct Constants {
    int unused;
};

INLINE State empty_state(void) { return (State){{(realv)0.0f}}; }
INLINE void prepare(Constants *constants, const Arguments *arguments, const Coordinate *coordinate) {}
INLINE State merge(State a, State b, const Arguments *arguments) { return (State){{a.of[0] + b.of[0]}}; }

INLINE State absorb(State state, Element element, const Constants *constants, const Arguments *arguments) {
    const realv a = element.of[0], b = element.of[1], zero = 0.0f;
    return (State){{state.of[0] + (FORMULA)}};
}

INLINE void finish(Constants *constants, State state, const Arguments *a, const Coordinate *coordinate, bool writes) {
    if (writes) blend_kept(state.of[0], a->factor, 0.0f, a->result, coordinate);
}

KERNEL(GROUP_SIZE) sum_of_formula(REDUCTION_PARAMETERS, BUFFER_OFFSET(result), float factor) {
    const Arguments arguments = {AT(STORAGE(KEPT), result), factor};
    REDUCE(arguments);
}
