// y = activation(scale * (x - mean) / sqrt(variance + epsilon) + bias), for training and for inference.
// Unless it APPLIES, it leaves that to a kernel of its own, and writes the coefficients for that.
// Compile time: PARAMETER, the type of the scale and the bias; those of reduction.h and activation.h.
KEPT_ACCESSORS(parameter, PARAMETER)
KEPT_ACCESSORS(coefficient, f32)

enum { FROM_BATCH, FROM_ESTIMATES, FROM_SAVED };

struct Arguments {
    global const STORAGE(PARAMETER) *scale, *bias;
    global STORAGE(KEPT) *mean, *variance;  // the estimates to use, or else the running ones to update
    global STORAGE(KEPT) *saved_mean, *saved_inverse;
    global float *coefficients;
    index_t coefficient_stride;
    int source;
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
    const bool is_given = a->source != FROM_BATCH;
    const realv variance = is_given ? read_kept(a->variance, coordinate) : state.of[SQUARES] / a->count;
    const realv inverse = a->source == FROM_SAVED ? variance : inverse_deviation(variance, a->epsilon);
    constants->origin = is_given ? read_kept(a->mean, coordinate) : state.of[ORIGIN];
    constants->gain = read_parameter(a->scale, coordinate) * inverse;
    constants->bias = read_parameter(a->bias, coordinate);
    if (!is_given) constants->bias -= state.of[OFFSET] * constants->gain;
    if (!APPLIES && writes && a->coefficients) {
        blend_coefficient(constants->origin, 1.0f, 0.0f, a->coefficients, coordinate);
        blend_coefficient(constants->gain, 1.0f, 0.0f, a->coefficients + a->coefficient_stride, coordinate);
        blend_coefficient(constants->bias, 1.0f, 0.0f, a->coefficients + 2 * a->coefficient_stride, coordinate);
    }
    if (is_given || !writes) return;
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
batch_norm_forward(REDUCTION_PARAMETERS, global STORAGE(PARAMETER) *scale, global STORAGE(PARAMETER) *bias,
                   BUFFER_OFFSET(mean), BUFFER_OFFSET(variance), BUFFER_OFFSET(saved_mean),
                   BUFFER_OFFSET(saved_inverse), BUFFER_OFFSET(coefficients), long coefficient_stride, int source,
                   float count, float factor, float epsilon, Activation activation, float alpha, float beta) {
    const Arguments arguments = {scale,
                                 bias,
                                 AT(STORAGE(KEPT), mean),
                                 AT(STORAGE(KEPT), variance),
                                 AT(STORAGE(KEPT), saved_mean),
                                 AT(STORAGE(KEPT), saved_inverse),
                                 AT(float, coefficients),
                                 coefficient_stride,
                                 source,
                                 count,
                                 factor,
                                 epsilon,
                                 activation,
                                 alpha,
                                 beta};
    REDUCE(arguments);
}
