// Fusion plans and miopenConvolutionBiasActivationForward.
#include "activation.h"
#include "child.h"
#include "convolution.h"
#include "groups.h"
#include "shim.h"
#include "special.h"

#define EPSILON 1e-3
#define FACTOR 0.25
#define A 0.75  // the activations' parameters, with which no slope is above 1
#define B 1.25

// What programs pass as alpha and beta: read as a float, this 1 would be 0.
static const double IGNORED = 1;

typedef struct {
    miopenFusionPlanDescriptor_t desc;
    miopenOperatorArgs_t args;
} Plan;

static void release_plan(void *plan) { miopenDestroyFusionPlan(plan); }
static void release_args(void *args) { miopenDestroyOperatorArgs(args); }
static void release_activation(void *desc) { miopenDestroyActivationDescriptor(desc); }

static Plan plan_make(const Tensor *input) {
    Plan plan;
    CHECK_OK(miopenCreateFusionPlan(&plan.desc, miopenVerticalFusion, input->desc));
    CHECK_OK(miopenCreateOperatorArgs(&plan.args));
    at_test_end(release_plan, plan.desc);
    at_test_end(release_args, plan.args);
    return plan;
}

static miopenStatus_t execute(Plan plan, const Tensor *input, const Tensor *output) {
    return miopenExecuteFusionPlan(handle, plan.desc, input->desc, input->mem, output->desc, output->mem, plan.args);
}

static void append_convolution(Plan plan, const Conv *conv) {
    miopenFusionOpDescriptor_t op;
    CHECK_OK(miopenCreateOpConvForward(plan.desc, &op, conv->desc, conv->w->desc));
    CHECK_OK(miopenSetOpArgsConvForward(plan.args, op, &IGNORED, &IGNORED, conv->w->mem));
}

static void append_activation(Plan plan, miopenActivationMode_t mode) {
    miopenFusionOpDescriptor_t op;
    CHECK_OK(miopenCreateOpActivationForward(plan.desc, &op, mode));
    CHECK_OK(miopenSetOpArgsActivForward(plan.args, op, &IGNORED, &IGNORED, A, B, 0));
}

static Expected *activate_all(Expected *want, size_t count, miopenActivationMode_t mode) {
    for (Expected *e = want; e < want + count; e++) *e = activated(&(Function){mode, A, B, 0}, *e);
    return want;
}

static void add(Expected *sum, double term) {
    sum->bound += 2 * FLOAT_EPSILON * (fabs(sum->value) + fabs(term));
    sum->value += term;
}

static Groups parameter_groups(const Tensor *data, miopenBatchNormMode_t mode) {
    return groups_make(data, mode == miopenBNSpatial ? ~2u : 1);
}

static Tensor *add_bias(Expected *want, const Tensor *y, miopenDataType_t type, Arrangement arrangement) {
    const Groups channels = parameter_groups(y, miopenBNSpatial);
    Tensor *bias = with_special(tensor_make_random(type, channels.shape, arrangement));
    for (size_t g = 0; g < channels.count; g++)
        EACH_MEMBER(i, channels, g) add(&want[i], bias->values[g]);
    return bias;
}

// scale * (x - mean) * inverse + shift, where the statistics are good to this relative error.
static Expected normalised(Expected x, double mean, double inverse, double scale, double shift, double error) {
    const double slope = scale * inverse;
    Expected y = {(x.value - mean) * slope, fabs(slope) * (x.bound + error * (fabs(x.value) + fabs(mean)))};
    add(&y, shift);
    return y;
}

static void append_inference(Plan plan, Expected *want, const Tensor *y, miopenBatchNormMode_t mode,
                             miopenDataType_t type, Arrangement arrangement) {
    const Groups groups = parameter_groups(y, mode);
    Tensor *p[4];  // scale, shift, mean, variance
    for (int i = 0; i < 4; i++)
        p[i] = tensor_random(tensor_make(type, groups.shape, arrangement), i == 3 ? 0.5 : -2, 2);
    sometimes_special(p[1]), sometimes_special(p[2]);
    for (size_t g = 0; g < groups.count; g++)
        EACH_MEMBER(i, groups, g) {
            const double inverse = 1 / sqrt(p[3]->values[g] + EPSILON);
            want[i] =
                normalised(want[i], p[2]->values[g], inverse, p[0]->values[g], p[1]->values[g], 10 * FLOAT_EPSILON);
        }
    miopenFusionOpDescriptor_t op;
    CHECK_OK(miopenCreateOpBatchNormInference(plan.desc, &op, mode, p[0]->desc));
    CHECK_OK(miopenSetOpArgsBatchNormInference(plan.args, op, &IGNORED, &IGNORED, p[0]->mem, p[1]->mem, p[2]->mem,
                                               p[3]->mem, EPSILON));
}

enum { BIAS = 1, SPATIAL = 2, PER_ACTIVATION = 4, FLOAT_PARAMETERS = 8, GAPPED_PARAMETERS = 16 };
#define NCHW FORMAT(miopenFloat, PACKED)
#define RELU miopenActivationRELU
#define NONE miopenActivationPASTHRU

typedef struct {
    ConvShape shape;
    ConvFormat format;
    unsigned steps;
    miopenActivationMode_t activation;
} Chain;

static const Chain CHAINS[] = {
    {CONV("1x1", 2, 16, 24, {8, 8}, {1, 1}), NCHW, BIAS, RELU},
    {CONV("1x1, stride 2", 2, 16, 24, {8, 8}, {1, 1}, {0, 0}, {2, 2}), NCHW, BIAS, RELU},
    {CONV("the convolution alone", 2, 5, 7, {9, 7}, {3, 3}, {1, 1}), NCHW, 0, NONE},
    {CONV("every step", 2, 32, 40, {12, 12}, {3, 3}, {1, 1}), NCHW, BIAS | SPATIAL, miopenActivationTANH},
    {CONV("per activation", 3, 5, 8, {6, 8}, {3, 3}, {1, 1}), NCHW, PER_ACTIVATION, NONE},
    {CONV("a deep sum, which may be split", 1, 1024, 16, {4, 4}, {3, 3}, {1, 1}), NCHW, BIAS, RELU},
    {CONV("depthwise", 2, 16, 16, {12, 12}, {3, 3}, {1, 1}, .groups = 16), NCHW, SPATIAL, miopenActivationCLIPPEDRELU},
    {CONV("groups, gapped parameters", 2, 6, 9, {7, 5}, {3, 2}, .groups = 3), NCHW, BIAS | SPATIAL | GAPPED_PARAMETERS,
     RELU},
    {CONV("transposed", 2, 6, 5, {5, 4}, {3, 3}, {1, 1}, {2, 2}, .transposed = true), NCHW, BIAS | PER_ACTIVATION,
     RELU},
    {CONV("3-D", 1, 3, 4, {4, 5, 6}, {2, 3, 3}, {0, 1, 1}), FORMAT(miopenFloat, GAPPED), BIAS,
     miopenActivationLEAKYRELU},
    {CONV("channels last", 2, 16, 24, {7, 7}, {3, 3}, {1, 1}), FORMAT(miopenFloat, CHANNELS_LAST), BIAS | SPATIAL,
     RELU},
    {CONV("half", 2, 32, 32, {8, 8}, {3, 3}, {1, 1}), FORMAT(miopenHalf, PACKED), BIAS | SPATIAL, RELU},
    {CONV("bfloat16", 2, 32, 32, {7, 7}, {1, 1}), FORMAT(miopenBFloat16, CHANNELS_LAST), BIAS | FLOAT_PARAMETERS, RELU},
    {CONV("GELU", 2, 32, 32, {8, 8}, {3, 3}, {1, 1}), FORMAT(miopenHalf, CHANNELS_LAST), BIAS, miopenExtActivationGELU},
    {CONV("1-D, depthwise", 2, 16, 16, {50}, {7}, {3}, .groups = 16), NCHW, BIAS, miopenExtActivationSILU},
    {CONV("no input channels", 2, 0, 4, {5, 5}, {3, 3}), NCHW, BIAS, RELU},
    {CONV("no images", 0, 3, 4, {5, 5}, {3, 3}), NCHW, BIAS, RELU},
};

static void check_chain(const Chain *chain) {
    const Conv *conv = conv_make(&chain->shape, chain->format, FORWARD, RANDOM_REALS);
    const miopenDataType_t type = chain->steps & FLOAT_PARAMETERS ? miopenFloat : chain->format.type;
    const Arrangement arrangement = chain->steps & GAPPED_PARAMETERS ? GAPPED : PACKED;
    const Plan plan = plan_make(conv->x);
    Expected *want = conv_reference(conv);
    append_convolution(plan, conv);
    if (chain->steps & BIAS) {
        const Tensor *bias = add_bias(want, conv->y, type, arrangement);
        miopenFusionOpDescriptor_t op;
        CHECK_OK(miopenCreateOpBiasForward(plan.desc, &op, bias->desc));
        CHECK_OK(miopenSetOpArgsBiasForward(plan.args, op, &IGNORED, &IGNORED, bias->mem));
    }
    if (chain->steps & SPATIAL) append_inference(plan, want, conv->y, miopenBNSpatial, type, arrangement);
    if (chain->steps & PER_ACTIVATION) append_inference(plan, want, conv->y, miopenBNPerActivation, type, arrangement);
    if (chain->activation != NONE) append_activation(plan, chain->activation);
    CHECK_OK(miopenCompileFusionPlan(handle, plan.desc));
    CHECK_OK(execute(plan, conv->x, conv->y));
    CHECK_TENSOR(conv->y, activate_all(want, conv->y->count, chain->activation));
}

static void convolution_chains(void) {
    EACH(Chain, chain, CHAINS) check_chain(chain);
}

// A loss scaler must see a NaN weight through a ReLU6. Only that filter's channel is touched.
static void a_nan_weight_survives_a_clipped_relu(void) {
    const Conv *conv = conv_make(&CHAINS[0].shape, (ConvFormat)NCHW, FORWARD, RANDOM_REALS);
    Expected *want = conv_reference(conv);
    const Groups channels = parameter_groups(conv->y, miopenBNSpatial);
    EACH_MEMBER(i, channels, 0) want[i].value = NAN;
    conv->w->values[0] = NAN;
    tensor_upload(conv->w);
    const Plan plan = plan_make(conv->x);
    append_convolution(plan, conv);
    append_activation(plan, miopenActivationCLIPPEDRELU);
    CHECK_OK(miopenCompileFusionPlan(handle, plan.desc));
    CHECK_OK(execute(plan, conv->x, tensor_fill(conv->y, 7)));
    CHECK_TENSOR(conv->y, activate_all(want, conv->y->count, miopenActivationCLIPPEDRELU));
}

#if MIOPEN_BACKEND_OPENCL
static void a_chain_needs_no_launch_beyond_its_convolution(void) {
    static const int ROWS[] = {0, 3};  // 1x1, every step
    EACH(int, row, ROWS) {
        const Conv *conv = conv_make(&CHAINS[*row].shape, CHAINS[*row].format, FORWARD, RANDOM_REALS);
        const long before = shim.launches;
        CHECK_OK(conv_run(conv, 0, 1, 0, conv_workspace(conv)));
        const long alone = shim.launches - before;
        check_chain(&CHAINS[*row]);
        const long fused = shim.launches - before - alone;
        CHECK(fused > 0 && fused <= alone, "%ld launches, and %ld for the convolution alone", fused, alone);
    }
}
#endif

enum { NO_Z, OWN_Z, Z_IS_Y, Z_ELSEWHERE };

static void check_bias_activation(const Conv *c, int kind, Arrangement z_as, bool tries_refusals) {
    miopenActivationDescriptor_t relu;
    CHECK_OK(miopenCreateActivationDescriptor(&relu));
    at_test_end(release_activation, relu);
    CHECK_OK(miopenSetActivationDescriptor(relu, RELU, 0, 0, 0));
    test_case("%s, z %d", c->text, kind);
    const float half = 0.5f, two = 2, *alpha1 = kind == OWN_Z ? NULL : &half, *alpha2 = kind == OWN_Z ? NULL : &two;
    Tensor *z = kind == Z_IS_Y ? tensor_random(c->y, -2, 2) : tensor_make_random(c->y->type, c->y->shape, z_as);
    with_special(z);
    Expected *want = expected_blend(conv_reference(c), z, alpha1 ? half : 1, kind == NO_Z ? 0 : alpha2 ? two : 1);
    const Tensor *bias = add_bias(want, c->y, c->y->type, PACKED), *wrong = c->w;
    const Buffer *workspace = kind == OWN_Z ? conv_workspace(c) : buffer_make(0);
#define CALL(zDesc, z, biasDesc, bias)                                                                               \
    miopenConvolutionBiasActivationForward(handle, alpha1, c->x->desc, c->x->mem, c->w->desc, c->w->mem, c->desc, 0, \
                                           workspace->mem, workspace->bytes, alpha2, zDesc, z, biasDesc, bias, relu, \
                                           c->y->desc, c->y->mem)
    if (tries_refusals) {
        CHECK_REFUSED(CALL(wrong->desc, wrong->mem, bias->desc, bias->mem), "zDesc");
        CHECK_REFUSED(CALL(z->desc, memory_make(4), bias->desc, bias->mem), "z");
        CHECK_REFUSED(CALL(NULL, NULL, wrong->desc, wrong->mem), "biasDesc");
        CHECK_REFUSED(CALL(NULL, NULL, bias->desc, NULL), "bias");
        CHECK_UNCHANGED(c->y);
    }
    CHECK_OK(CALL(kind == NO_Z ? NULL : z->desc, kind == NO_Z ? NULL : z->mem, bias->desc, bias->mem));
    CHECK_TENSOR(c->y, activate_all(want, c->y->count, RELU));
    CHECK_GUARDS(workspace);
}

static void convolution_bias_activation(void) {
    static const int SHAPES[] = {0, 5, 8};  // 1x1, a deep sum, transposed
    EACH(int, row, SHAPES)
        for (int kind = NO_Z; kind <= Z_ELSEWHERE; kind++) {
            const Conv *conv = conv_make(&CHAINS[*row].shape, (ConvFormat)NCHW, FORWARD, RANDOM_REALS);
            check_bias_activation(conv, kind, kind == OWN_Z ? PACKED : CHANNELS_LAST, *row == 0 && kind == NO_Z);
        }
}

typedef struct {
    const char *name;
    miopenDataType_t type;
    Arrangement arrangement;
    miopenBatchNormMode_t mode;
    miopenActivationMode_t activation;
    Shape shape;
} Norm;

static const Norm NORMS[] = {
    {"a gradient that reads the rebuilt input", miopenFloat, PACKED, miopenBNSpatial, miopenActivationLEAKYRELU,
     SHAPE(9, 8, 5, 6)},
    {"a gradient that reads y", miopenFloat, PACKED, miopenBNPerActivation, miopenActivationTANH, SHAPE(9, 8, 5, 6)},
    {"half, channels last", miopenHalf, CHANNELS_LAST, miopenBNSpatial, RELU, SHAPE(9, 8, 5, 6)},
    {"clipped", miopenFloat, PACKED, miopenBNSpatial, miopenActivationCLIPPEDRELU, SHAPE(9, 8, 5, 6)},
};

static void check_inference(const Norm *norm) {
    test_case("%s", norm->name);
    const Tensor *x = with_special(tensor_make_random(norm->type, norm->shape, norm->arrangement));
    const Tensor *y = tensor_make(norm->type, norm->shape, norm->arrangement);
    Expected *want = expected_make(y);
    for (size_t i = 0; i < x->count; i++) want[i].value = x->values[i];
    const Plan plan = plan_make(x);
    append_inference(plan, want, y, norm->mode, miopenFloat, PACKED);
    append_activation(plan, norm->activation);
    CHECK_OK(miopenCompileFusionPlan(handle, plan.desc));
    CHECK_OK(execute(plan, x, y));
    CHECK_TENSOR(y, activate_all(want, y->count, norm->activation));
}

static void norm_inference(void) {
    EACH(Norm, norm, NORMS) check_inference(norm);
}

typedef struct {
    Groups groups;
    Tensor *x, *y, *scale, *shift, *mean, *inverse;
} Trained;

// Checks the forward plan, and keeps what it wrote in `values` for the backward one.
static Trained check_training(const Norm *norm, bool updates_running) {
    Trained t = {.x = with_special(tensor_make_random(norm->type, norm->shape, norm->arrangement))};
    t.y = tensor_make(norm->type, norm->shape, norm->arrangement);
    t.groups = parameter_groups(t.x, norm->mode);
    const Shape shape = t.groups.shape;
    t.scale = tensor_make_random(miopenFloat, shape, PACKED), t.shift = tensor_make_random(miopenFloat, shape, PACKED);
    t.mean = tensor_make(miopenFloat, shape, PACKED), t.inverse = tensor_make(miopenFloat, shape, PACKED);
    const Tensor *running[] = {tensor_make_random(miopenFloat, shape, PACKED),
                               tensor_make_random(miopenFloat, shape, PACKED)};

    Expected *y = expected_make(t.y), *means = expected_make(t.mean), *inverses = expected_make(t.mean);
    Expected *unbiased = expected_make(t.mean);
    const double size = (double)t.groups.size, error = sum_error(t.groups.size);
    for (size_t g = 0; g < t.groups.count; g++) {
        const Moments moments = group_moments(t.x, t.groups, g);
        const double variance = moments.variance.value, inverse = 1 / sqrt(variance + EPSILON);
        means[g] = moments.mean;
        inverses[g] = (Expected){inverse, inverse * error};
        unbiased[g] = (Expected){variance * size / (size - 1), 2 * variance * error};
        EACH_MEMBER(i, t.groups, g)
            y[i] = normalised((Expected){t.x->values[i], means[g].bound}, means[g].value, inverse, t.scale->values[g],
                              t.shift->values[g], error);
    }

    const Plan plan = plan_make(t.x);
    miopenFusionOpDescriptor_t op;
    CHECK_OK(miopenCreateOpBatchNormForward(plan.desc, &op, norm->mode, updates_running));
    append_activation(plan, norm->activation);
    CHECK_OK(miopenCompileFusionPlan(handle, plan.desc));
#define SET_TRAINING(running_variance)                                                                          \
    miopenSetOpArgsBatchNormForward(plan.args, op, &IGNORED, &IGNORED, t.scale->mem, t.shift->mem, t.mean->mem, \
                                    t.inverse->mem, running[0]->mem, running_variance, FACTOR, EPSILON)
    if (updates_running) CHECK_REFUSED(SET_TRAINING(NULL), "runningVariance");
    CHECK_OK(SET_TRAINING(running[1]->mem));
    CHECK_OK(execute(plan, t.x, t.y));
    CHECK_TENSOR(t.y, activate_all(y, t.y->count, norm->activation));
    CHECK_TENSOR(t.mean, expected_inf_or_nan(means, t.mean));
    CHECK_TENSOR(t.inverse, inverses);
    CHECK_TENSOR(running[0], updates_running ? expected_blend(means, running[0], FACTOR, 1 - FACTOR) : NULL);
    CHECK_TENSOR(running[1], updates_running ? expected_blend(unbiased, running[1], FACTOR, 1 - FACTOR) : NULL);
    t.y->values = tensor_read(t.y), t.mean->values = tensor_read(t.mean), t.inverse->values = tensor_read(t.inverse);
    return t;
}

static double gradient(miopenActivationMode_t mode, double x, double y, double dy) {
    if (mode == RELU) return x <= 0 ? 0 : dy;
    if (mode == miopenActivationCLIPPEDRELU) return x <= 0 || x > A ? 0 : dy;
    return dy * (mode == miopenActivationTANH ? A * (B - y * y / B) : x > 0 ? 1 : A);
}

static void check_gradients(const Norm *norm, const Trained *t) {
    const Tensor *dy = sometimes_special(tensor_make_random(norm->type, norm->shape, norm->arrangement));
    const Tensor *dx = tensor_make(norm->type, norm->shape, norm->arrangement);
    const Tensor *d_scale = tensor_make(miopenFloat, t->groups.shape, PACKED);
    const Tensor *d_shift = tensor_make(miopenFloat, t->groups.shape, PACKED);
    Expected *want = expected_make(dx), *scales = expected_make(d_scale), *shifts = expected_make(d_shift);
    double *unit = test_alloc(dx->count, sizeof *unit), *passed = test_alloc(dx->count, sizeof *passed);
    double *magnitude = test_alloc(dx->count, sizeof *magnitude);
    const double size = (double)t->groups.size, error = sum_error(t->groups.size);
    for (size_t g = 0; g < t->groups.count; g++) {
        EACH_MEMBER(i, t->groups, g) {
            unit[i] = (t->x->values[i] - t->mean->values[g]) * t->inverse->values[g];
            const double input = t->scale->values[g] * unit[i] + t->shift->values[g];
            passed[i] = gradient(norm->activation, input, t->y->values[i], dy->values[i]);
            // TANH's slope is a difference of rounded terms.
            magnitude[i] = fabs(norm->activation == miopenActivationTANH ? dy->values[i] : passed[i]);
            shifts[g].value += passed[i], shifts[g].bound += error * magnitude[i];
            scales[g].value += passed[i] * unit[i];
            scales[g].bound += error * magnitude[i] * (fabs(unit[i]) + 1);
        }
        const double factor = t->scale->values[g] * t->inverse->values[g];
        EACH_MEMBER(i, t->groups, g) {
            const double bound =
                error * magnitude[i] + 2 * (shifts[g].bound + (fabs(unit[i]) + 1) * scales[g].bound) / size;
            want[i] = (Expected){factor * (passed[i] - (shifts[g].value + unit[i] * scales[g].value) / size),
                                 fabs(factor) * bound};
        }
    }

    const Plan plan = plan_make(dy);
    miopenFusionOpDescriptor_t op, activation;
    CHECK_OK(miopenCreateOpBatchNormBackward(plan.desc, &op, norm->mode));
    CHECK_OK(miopenCreateOpActivationBackward(plan.desc, &activation, norm->activation));
    CHECK_OK(miopenCompileFusionPlan(handle, plan.desc));
    CHECK_OK(miopenSetOpArgsActivBackward(plan.args, activation, &IGNORED, &IGNORED, t->y->mem, NULL, A, B, 0));
#define SET_GRADIENTS(saved_mean)                                                                                \
    miopenSetOpArgsBatchNormBackward(plan.args, op, &IGNORED, &IGNORED, t->x->mem, t->scale->mem, t->shift->mem, \
                                     d_scale->mem, d_shift->mem, saved_mean, t->inverse->mem)
    CHECK_OK(SET_GRADIENTS(NULL));
    CHECK_REFUSED(execute(plan, dy, dx), "savedMean");
    CHECK_OK(SET_GRADIENTS(t->mean->mem));
    CHECK_OK(execute(plan, dy, dx));
    CHECK_TENSOR(dx, expected_inf_or_nan(want, dx));
    CHECK_TENSOR(d_scale, expected_inf_or_nan(scales, d_scale));
    CHECK_TENSOR(d_shift, shifts);
}

static void norm_training_and_gradients(void) {
    EACH(Norm, norm, NORMS) {
        test_case("%s", norm->name);
        check_training(norm, false);
        const Trained trained = check_training(norm, true);
        check_gradients(norm, &trained);
    }
}

static miopenActivationMode_t draw_activation(bool has_slope) {
    static const miopenActivationMode_t MODES[] = {RELU, miopenActivationLEAKYRELU, miopenActivationTANH,
                                                   miopenActivationCLIPPEDRELU, NONE};
    return MODES[draw("activation", 0, has_slope ? 3 : COUNT(MODES) - 1)];
}

static void random_convolution(void) {
    Chain chain = {.format = conv_draw_format()};
    chain.shape = conv_draw_shape();
    if (draw_flag("one_call", 4)) {
        const int kind = draw("z", NO_Z, Z_ELSEWHERE);
        const Arrangement z_as = draw_arrangement_near("z", chain.format.y);
        chain.shape.name = drawn();
        check_bias_activation(conv_make(&chain.shape, chain.format, FORWARD, RANDOM_REALS), kind, z_as, false);
        return;
    }
    chain.steps = (unsigned)draw("steps", 0, 2 * GAPPED_PARAMETERS - 1);
    if (chain.steps & SPATIAL) chain.steps &= ~(unsigned)PER_ACTIVATION;
    chain.activation = draw_activation(false);
    chain.shape.name = drawn();
    check_chain(&chain);
}

static void random_norm(void) {
    Norm norm = {.type = draw_float_type()};
    norm.arrangement = draw_arrangement("x"), norm.activation = draw_activation(true);
    norm.mode = draw_flag("per_activation", 3) ? miopenBNPerActivation : miopenBNSpatial;
    norm.shape = draw_shape(4, 5, 8000);
    // The bounds take a variance that is not small beside the values, which needs a few of them.
    norm.shape.lengths[0] += draw("more_images", 8, 11);
    const bool trains = draw_flag("trains", 2), updates_running = draw_flag("updates_running", 2);
    norm.name = drawn();
    if (!trains) {
        check_inference(&norm);
        return;
    }
    const Trained trained = check_training(&norm, updates_running);
    check_gradients(&norm, &trained);
}

static void random_problem(void) { draw_flag("norm", 3) ? random_norm() : random_convolution(); }

static void random_problems(void) { check_random_problems(3, random_problem); }

static void random_problems_with_special_values(void) { for_each_special(random_problems); }

static void chains_with_special_values(void) { for_each_special(convolution_chains); }

static void bias_activation_with_special_values(void) { for_each_special(convolution_bias_activation); }

static void norm_inference_with_special_values(void) { for_each_special(norm_inference); }

static void norm_training_with_special_values(void) { for_each_special(norm_training_and_gradients); }

static void a_plan_through_its_life(void) {
    const Conv *conv = conv_make(&CHAINS[2].shape, (ConvFormat)NCHW, FORWARD, RANDOM_REALS);
    const Tensor *x = conv->x, *y = conv->y, *other = tensor_make_random(miopenFloat, x->shape, CHANNELS_LAST);
    const Plan plan = plan_make(x);
    miopenFusionOpDescriptor_t op, found = NULL, bias;
    CHECK_REFUSED(miopenCreateOpConvForward(plan.desc, &op, conv->desc, y->desc), "inputDesc");
    CHECK_OK(miopenCreateOpConvForward(plan.desc, &op, conv->desc, conv->w->desc));
    CHECK_REFUSED(miopenCreateOpBiasForward(plan.desc, &bias, x->desc), "bDesc");
    CHECK_REFUSED(miopenCreateOpBatchNormInference(plan.desc, &bias, miopenBNSpatial, x->desc),
                  "bnScaleBiasMeanVarDesc");
    CHECK_OK(miopenFusionPlanGetOp(plan.desc, 0, &found));
    CHECK(found == op, "GetOp gives another handle");
    CHECK_REFUSED(miopenFusionPlanGetOp(plan.desc, 1, &found), "op_idx");
    CHECK_REFUSED(miopenFusionPlanGetOp(plan.desc, -1, &found), "op_idx");
    // The plan has its own copy.
    CHECK_OK(miopenInitConvolutionDescriptor(conv->desc, miopenConvolution, 0, 0, 3, 3, 1, 1));

    miopenConvFwdAlgorithm_t algorithms[3] = {0};
    int count = 0;
    size_t bytes = 1;
    CHECK_OK(miopenFusionPlanConvolutionGetAlgo(plan.desc, 1, &count, algorithms));
    CHECK(count == 1 && algorithms[0] == miopenConvolutionFwdAlgoDirect && !algorithms[1], "one was requested");
    CHECK_OK(miopenFusionPlanConvolutionGetAlgo(plan.desc, 3, &count, algorithms));
    CHECK(count == 2 && algorithms[1] == miopenConvolutionFwdAlgoWinograd, "three were requested");
    CHECK_OK(miopenFusionPlanConvolutionSetAlgo(plan.desc, miopenConvolutionFwdAlgoFFT));
    CHECK_REFUSED(miopenFusionPlanConvolutionSetAlgo(plan.desc, 4), "algo");
    CHECK_OK(miopenFusionPlanGetWorkSpaceSize(handle, plan.desc, &bytes, algorithms[0]));
    CHECK_EQUAL(bytes, 0);

    CHECK_REFUSED(execute(plan, x, y), "fusePlanDesc");
    CHECK_OK(miopenCompileFusionPlan(handle, plan.desc));
    CHECK_REFUSED(execute(plan, x, y), "args");
    CHECK_REFUSED(miopenSetOpArgsBiasForward(plan.args, op, NULL, NULL, x->mem), "biasOp");
    CHECK_OK(miopenSetOpArgsConvForward(plan.args, op, NULL, NULL, NULL));
    CHECK_REFUSED(execute(plan, x, y), "w");
    CHECK_OK(miopenSetOpArgsConvForward(plan.args, op, NULL, NULL, conv->w->mem));
    CHECK_REFUSED(execute(plan, other, y), "inputDesc");
    CHECK_REFUSED(execute(plan, x, other), "outputDesc");
    CHECK_UNCHANGED(y);
    CHECK_OK(execute(plan, x, y));
    CHECK_TENSOR(y, conv_reference(conv));
    append_activation(plan, RELU);
    CHECK_REFUSED(execute(plan, x, y), "fusePlanDesc");
}

static miopenStatus_t append_by_letter(Plan plan, const Conv *conv, const Tensor *channels, char letter) {
    miopenFusionOpDescriptor_t op;
    switch (letter) {
        case 'c': return miopenCreateOpConvForward(plan.desc, &op, conv->desc, conv->w->desc);
        case 'b': return miopenCreateOpBiasForward(plan.desc, &op, channels->desc);
        case 'i': return miopenCreateOpBatchNormInference(plan.desc, &op, miopenBNSpatial, channels->desc);
        case 't': return miopenCreateOpBatchNormForward(plan.desc, &op, miopenBNSpatial, false);
        case 'g': return miopenCreateOpBatchNormBackward(plan.desc, &op, miopenBNSpatial);
        case 'a': return miopenCreateOpActivationForward(plan.desc, &op, RELU);
        default: return miopenCreateOpActivationBackward(plan.desc, &op, RELU);
    }
}

// An upper-case letter is an operation that no supported sequence has there.
static void unsupported_sequences(void) {
    static const char *const SEQUENCES[] = {"",    "i",   "t",  "g",   "B",   "A",  "D",  "ABI", "cC",
                                            "caB", "ciB", "cT", "cbB", "iaA", "iC", "tD", "gA"};
    const ConvShape shape = CONV("any", 2, 4, 4, {5, 5}, {1, 1});
    const Conv *conv = conv_make(&shape, (ConvFormat)NCHW, FORWARD, RANDOM_REALS);
    const Tensor *channels = tensor_make(miopenFloat, (Shape)SHAPE(1, 4, 1, 1), PACKED);
    for (size_t i = 0; i < COUNT(SEQUENCES); i++) {
        test_case("\"%s\"", SEQUENCES[i]);
        const Plan plan = plan_make(conv->x);
        for (const char *letter = SEQUENCES[i]; *letter; letter++) {
            const bool fails = *letter < 'a' && getenv("MIOPEN_COMPAT");
            CHECK_STATUS(append_by_letter(plan, conv, channels, *letter | ' '),
                         fails ? miopenStatusUnsupportedOp : miopenStatusSuccess);
        }
        CHECK_STATUS(miopenCompileFusionPlan(handle, plan.desc), miopenStatusUnsupportedOp);
    }
    Plan horizontal;
    CHECK_OK(miopenCreateFusionPlan(&horizontal.desc, miopenHorizontalFusion, conv->x->desc));
    CHECK_OK(append_by_letter(horizontal, conv, channels, 'c'));
    CHECK_STATUS(miopenCompileFusionPlan(handle, horizontal.desc), miopenStatusUnsupportedOp);
    CHECK_OK(miopenDestroyFusionPlan(horizontal.desc));
}

static void version_2_1_refuses_early(void) { CHECK_PASSED(RUN_CHILD("unsupported_sequences", "MIOPEN_COMPAT=2.1")); }

static const Test CHILDREN[] = {TEST(unsupported_sequences)};

TEST_MAIN_WITH_CHILDREN(CHILDREN, TEST(convolution_chains), TEST(convolution_bias_activation), TEST(norm_inference),
                        TEST(norm_training_and_gradients), TEST(a_plan_through_its_life), TEST(unsupported_sequences),
                        TEST(version_2_1_refuses_early), TEST(random_problems),
                        OPENCL_ONLY(TEST(
                            a_chain_needs_no_launch_beyond_its_convolution)) TEST(random_problems_with_special_values),
                        TEST(chains_with_special_values), TEST(bias_activation_with_special_values),
                        TEST(norm_inference_with_special_values), TEST(norm_training_with_special_values),
                        TEST(a_nan_weight_survives_a_clipped_relu))
