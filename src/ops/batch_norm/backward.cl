// The gradients of batch norm. The inputs are x, dy and perhaps y.
// If it PASSES, it writes the gradient before the activation, and the coefficients for a kernel that applies them.
// Compile time: PARAMETER, SAVED (else the statistics are computed in the same pass), and those of reduction.h and
// activation.h.
KEPT_ACCESSORS(parameter, PARAMETER)
KEPT_ACCESSORS(coefficient, f32)

struct Arguments {
    global const STORAGE(PARAMETER) *scale, *bias;
    global const STORAGE(KEPT) *saved_mean, *saved_inverse;
    global STORAGE(PARAMETER) *scale_gradient, *bias_gradient;
    global float *coefficients;
    index_t coefficient_stride;
    float count, epsilon;
    Activation activation;
    float alpha, beta, parameter_alpha, parameter_beta;
};

struct Constants {
    realv mean, inverse, gain, bias;
    realv mean_dy, slope;  // dx = gain * (dy - mean_dy - slope * (x - mean))
};

// The gradient between the normalisation and the activation.
INLINE realv dy_of(Element element, const Constants *constants, const Arguments *arguments) {
#if ACTIVATION == ACTIVATION_PASS_THROUGH
    return element.of[1];
#elif PASSES
    // The activation is ReLU, whose output tells as much as its input, which had a residual added.
    const realv y = element.of[2];
    return GRADIENT(realv, arguments->activation, y, y, element.of[1]);
#else
    const realv normalised = (element.of[0] - constants->mean) * constants->gain + constants->bias;
    const realv y = INPUTS == 3 ? element.of[INPUTS - 1] : ACTIVATE(realv, arguments->activation, normalised);
    return GRADIENT(realv, arguments->activation, normalised, y, element.of[1]);
#endif
}

// PRODUCTS is the sum of dy * (x - mean).
#if SAVED
enum { SUM_DY, PRODUCTS };

INLINE void prepare(Constants *constants, const Arguments *arguments, const Coordinate *coordinate) {
    constants->mean = read_kept(arguments->saved_mean, coordinate);
    constants->inverse = read_kept(arguments->saved_inverse, coordinate);
    constants->gain = read_parameter(arguments->scale, coordinate) * constants->inverse;
    if (ACTIVATION != ACTIVATION_PASS_THROUGH) constants->bias = read_parameter(arguments->bias, coordinate);
}

INLINE State absorb(State state, Element element, const Constants *constants, const Arguments *arguments) {
    const realv dy = dy_of(element, constants, arguments);
    state.of[SUM_DY] += dy;
    state.of[PRODUCTS] += dy * (element.of[0] - constants->mean);
    return state;
}

INLINE State merge(State a, State b, const Arguments *arguments) {
    UNROLL for (int f = 0; f < FIELDS; f++) a.of[f] += b.of[f];
    return a;
}
#else
enum { SUM_DY = SQUARES + 1, PRODUCTS };

INLINE void prepare(Constants *constants, const Arguments *arguments, const Coordinate *coordinate) {}

// PRODUCTS is kept about the state's own mean, and so moves with it.
INLINE State absorb(State state, Element element, const Constants *constants, const Arguments *arguments) {
    const realv x = element.of[0], dy = element.of[1];
    State next = absorb_moments(state, x);
    const realv shift = next.of[OFFSET] - state.of[OFFSET];
    next.of[PRODUCTS] += dy * (from_origin(next, x) - next.of[OFFSET]) - state.of[SUM_DY] * shift;
    next.of[SUM_DY] += dy;
    return recentred_if_due(next);
}

INLINE State merge(State a, State b, const Arguments *arguments) {
    State both = merge_moments(a, b);
    const realv step = mean_difference(a, b), shift = step * share_of(a, b);
    both.of[PRODUCTS] += b.of[PRODUCTS] + b.of[SUM_DY] * (step - shift) - a.of[SUM_DY] * shift;
    both.of[SUM_DY] += b.of[SUM_DY];
    return both;
}
#endif

INLINE void finish(Constants *constants, State state, const Arguments *a, const Coordinate *coordinate, bool writes) {
#if !SAVED
    constants->mean = state.of[ORIGIN];
    constants->inverse = inverse_deviation(state.of[SQUARES] / a->count, a->epsilon);
    constants->gain = read_parameter(a->scale, coordinate) * constants->inverse;
#endif
    // An empty batch has no statistics.
    const realv scale_gradient = a->count == 0.0f ? (realv)0.0f : state.of[PRODUCTS] * constants->inverse;
    constants->mean_dy = state.of[SUM_DY] / a->count;
    constants->slope = scale_gradient * constants->inverse / a->count;
#if !SAVED
    constants->mean_dy -= constants->slope * state.of[OFFSET];  // the part of the mean that its float lacks
#endif
    if (!writes) return;
    blend_parameter(scale_gradient, a->parameter_alpha, a->parameter_beta, a->scale_gradient, coordinate);
    blend_parameter(state.of[SUM_DY], a->parameter_alpha, a->parameter_beta, a->bias_gradient, coordinate);
#if PASSES
    const realv gain = constants->gain;
    const realv all[SUMS] = {constants->mean, gain, (realv)0.0f, -gain * constants->slope, -gain * constants->mean_dy};
    UNROLL for (int i = 0; i < SUMS; i++)
        blend_coefficient(all[i], 1.0f, 0.0f, a->coefficients + i * a->coefficient_stride, coordinate);
#endif
}

INLINE realv pass(Element element, const Constants *c, const Arguments *arguments) {
    return dy_of(element, c, arguments);
}

INLINE realv apply(Element element, const Constants *c, const Arguments *arguments) {
    return c->gain * (dy_of(element, c, arguments) - c->mean_dy - c->slope * (element.of[0] - c->mean));
}

KERNEL(GROUP_SIZE)
batch_norm_backward(REDUCTION_PARAMETERS, global STORAGE(PARAMETER) *scale, global STORAGE(PARAMETER) *bias,
                    BUFFER_OFFSET(saved_mean), BUFFER_OFFSET(saved_inverse), global STORAGE(PARAMETER) *scale_gradient,
                    global STORAGE(PARAMETER) *bias_gradient, BUFFER_OFFSET(coefficients), long coefficient_stride,
                    float count, float epsilon, Activation activation, float alpha, float beta, float parameter_alpha,
                    float parameter_beta) {
    const Arguments arguments = {scale,
                                 bias,
                                 AT(STORAGE(KEPT), saved_mean),
                                 AT(STORAGE(KEPT), saved_inverse),
                                 scale_gradient,
                                 bias_gradient,
                                 AT(float, coefficients),
                                 coefficient_stride,
                                 count,
                                 epsilon,
                                 activation,
                                 alpha,
                                 beta,
                                 parameter_alpha,
                                 parameter_beta};
    REDUCE(arguments);
}
