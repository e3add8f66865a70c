// y = activation(scale * (x - mean) / sqrt(variance + epsilon) + bias), for training and for inference.
// Compile time: those of reduction.h and activation.h.
struct Arguments {
    global const STORAGE(KEPT) *scale, *bias;
    global STORAGE(KEPT) *mean, *variance;  // the estimates to use, or else the running ones to update
    global STORAGE(KEPT) *saved_mean, *saved_inverse;
    int uses_estimates;
    float count, factor, epsilon;
    Activation activation;
    float alpha, beta;
};

struct Constants {
    realv origin, gain, bias;
};

INLINE void prepare(Constants *constants, const Arguments *arguments, const Coordinate *coordinate) {}

INLINE State absorb(State state, Element element, const Constants *constants, const Arguments *arguments) {
    return recentred_if_due(absorb_moments(state, element.of[0]));
}

INLINE State merge(State a, State b, const Arguments *arguments) { return merge_moments(a, b); }

INLINE void finish(Constants *constants, State state, const Arguments *a, const Coordinate *coordinate, bool writes) {
    const realv variance = a->uses_estimates ? read_kept(a->variance, coordinate) : state.of[SQUARES] / a->count;
    const realv inverse = inverse_deviation(variance, a->epsilon);
    constants->origin = a->uses_estimates ? read_kept(a->mean, coordinate) : state.of[ORIGIN];
    constants->gain = read_kept(a->scale, coordinate) * inverse;
    constants->bias = read_kept(a->bias, coordinate);
    if (a->uses_estimates) return;
    constants->bias -= state.of[OFFSET] * constants->gain;
    if (!writes) return;
    const realv mean = state.of[ORIGIN] + state.of[OFFSET];
    if (a->saved_mean && a->saved_inverse) {
        blend_kept(mean, 1.0f, 0.0f, a->saved_mean, coordinate);
        blend_kept(inverse, 1.0f, 0.0f, a->saved_inverse, coordinate);
    }
    if (a->mean && a->variance) {
        blend_kept(mean, a->factor, 1.0f - a->factor, a->mean, coordinate);
        blend_kept(state.of[SQUARES] / fmax(a->count - 1.0f, 1.0f), a->factor, 1.0f - a->factor, a->variance,
                   coordinate);
    }
}

INLINE realv apply(Element element, const Constants *constants, const Arguments *arguments) {
    const realv normalised = (element.of[0] - constants->origin) * constants->gain + constants->bias;
    return ACTIVATE(realv, arguments->activation, normalised);
}

KERNEL(GROUP_SIZE)
batch_norm_forward(REDUCTION_PARAMETERS, global STORAGE(KEPT) *scale, global STORAGE(KEPT) *bias,
                   global STORAGE(KEPT) *mean, global STORAGE(KEPT) *variance, global STORAGE(KEPT) *saved_mean,
                   global STORAGE(KEPT) *saved_inverse, int uses_estimates, float count, float factor, float epsilon,
                   Activation activation, float alpha, float beta) {
    const Arguments arguments = {scale, bias,   mean,    variance,   saved_mean, saved_inverse, uses_estimates,
                                 count, factor, epsilon, activation, alpha,      beta};
    REDUCE(arguments);
}
