// The optimisers, and a training step in mixed precision.
#include "convolution.h"
#include "arithmetic.h"
#include "special.h"

#define RATE 0.01f
#define BETA1 0.9f
#define BETA2 0.999f
#define DECAY 0.1f
#define EPS 1e-6f

typedef enum { ADAM, ADAM_W, TRANSFORMERS } Kind;

typedef struct {
    Kind kind;
    bool amsgrad, maximize, corrects_bias;
    int step;
    double scale;
} Options;

enum { PARAMETER, MEAN, SQUARE, LARGEST, STATES };

// expm1 and log are good to 3 ulps each.
static Expected correction(const Options *o, double beta) {
    const double value = o->corrects_bias ? 1 - pow(beta, o->step) : 1;
    return (Expected){value, 14 * FLOAT_EPSILON * value};
}

static Expected average(double beta, double old, Expected new) {
    return plus(times(exactly(beta), exactly(old)), times(exactly(1 - beta), new));
}

static void reference(const Options *o, Tensor *const states[STATES], const double *gradients, Expected *want[STATES]) {
    for (int state = 0; state < STATES; state++) want[state] = expected_make(states[0]);
    const Expected shrink = times(exactly(RATE), exactly(DECAY)), root = through(sqrt, correction(o, BETA2), 6);
    for (size_t i = 0; i < states[0]->count; i++) {
        Expected p = exactly(states[PARAMETER]->values[i]),
                 g = over(exactly(gradients[i]), exactly(o->maximize ? -o->scale : o->scale));
        if (o->kind == ADAM) g = plus(g, times(exactly(DECAY), p));
        if (o->kind == ADAM_W) p = minus(p, times(shrink, p));
        want[MEAN][i] = average(BETA1, states[MEAN]->values[i], g);
        Expected square = want[SQUARE][i] = average(BETA2, states[SQUARE]->values[i], times(g, g));
        if (o->amsgrad && !isnan(square.value)) square.value = fmax(square.value, states[LARGEST]->values[i]);
        want[LARGEST][i] = o->amsgrad ? square : exactly(states[LARGEST]->values[i]);
        Expected size = over(exactly(RATE), correction(o, BETA1)), spread = through(sqrt, square, 6);
        if (o->kind == TRANSFORMERS) size = times(size, root);
        else spread = over(spread, root);
        p = minus(p, over(times(size, want[MEAN][i]), plus(spread, exactly(EPS))));
        want[PARAMETER][i] = o->kind == TRANSFORMERS ? minus(p, times(shrink, p)) : p;
    }
}

static Tensor *number(miopenDataType_t type, double value) {
    return tensor_fill(tensor_make(type, (Shape)SHAPE(1), PACKED), value);
}

static void adam_problem(void) {
    Options o = {(Kind)draw("kind", ADAM, TRANSFORMERS), .step = draw_length("step", 3000),
                 .scale = draw_flag("scales", 2) ? 256 : 1};
    o.amsgrad = o.kind != TRANSFORMERS && draw_flag("amsgrad", 2),
    o.maximize = o.kind != TRANSFORMERS && draw_flag("maximize", 3);
    o.corrects_bias = o.kind != TRANSFORMERS || draw_flag("corrects_bias", 2);
    const miopenDataType_t type = draw_float_type(), gradient_type = type == miopenFloat ? draw_float_type() : type;
    const Shape shape = draw_shape(1, 4, 20000);
    const Arrangement arrangement = draw_arrangement("tensors");
    const bool has_outputs = draw_flag("has_outputs", 2), skips = o.scale > 1 && draw_flag("skips", 3);
    const Tensor *steps = draw_flag("counts_on_device", 2) ? number(miopenInt32, o.step - 1) : NULL;
    drawn();
    Tensor *in[STATES], *out[STATES];
    for (int state = 0; state < STATES; state++) {
        in[state] = tensor_random(tensor_make(type, shape, arrangement), state < SQUARE ? -1 : 0.01, 1);
        out[state] = has_outputs && (state < LARGEST || o.amsgrad) ? tensor_make(type, shape, arrangement) : in[state];
    }
    const Tensor *g = with_special(tensor_make_random(gradient_type, shape, PACKED)),
                 *copy = tensor_make(miopenHalf, shape, arrangement);
    const Tensor *scale = o.scale > 1 ? number(miopenInt32, o.scale) : NULL,
                 *found = scale ? number(miopenInt8, skips) : NULL;
    Expected *want[STATES];
    reference(&o, in, g->values, want);
    for (size_t i = 0; skips && i < STATES * g->count; i++)
        want[i % STATES][i / STATES] = exactly(in[i % STATES]->values[i / STATES]);

#define IN_PLACE handle, PAIR(in[PARAMETER]), PAIR(g), PAIR(in[MEAN]), PAIR(in[SQUARE])
#define WITH_OUTPUTS                                                                                         \
    handle, PAIR(in[PARAMETER]), PAIR(out[PARAMETER]), PAIR(copy), PAIR(g), PAIR(in[MEAN]), PAIR(out[MEAN]), \
        PAIR(in[SQUARE]), PAIR(out[SQUARE])
#define RATES PAIR(steps), (unsigned)o.step, RATE, BETA1, BETA2, DECAY, EPS
#define FLAGS o.amsgrad, o.maximize, o.kind == ADAM_W, PAIR(scale), PAIR(found)
    CHECK_OK(
        o.kind == TRANSFORMERS && has_outputs
            ? miopenTransformersAdamWWithOutput(WITH_OUTPUTS, PAIR(steps), RATES, -1, o.corrects_bias, PAIR(scale),
                                                PAIR(found))
        : o.kind == TRANSFORMERS ? miopenTransformersAdamW(IN_PLACE, RATES, o.corrects_bias, PAIR(scale), PAIR(found))
        : has_outputs
            ? miopenFusedAdamWithOutput(WITH_OUTPUTS, PAIR(in[LARGEST]), PAIR(out[LARGEST]), PAIR(steps), RATES, FLAGS)
            : miopenFusedAdam(IN_PLACE, PAIR(in[LARGEST]), RATES, FLAGS));
    for (int state = 0; state < STATES; state++) CHECK_LOOSELY(out[state], want[state]);
    if (has_outputs) CHECK_LOOSELY(copy, want[PARAMETER]);
    if (steps) CHECK_EQUAL(*tensor_read(steps), o.step - skips);
}

RANDOM_TESTS(adam, 5)

// Fits a convolution's float weights to another's output, in half. The first scales overflow. Nothing is read or
// written by the host between the first step and the last.
static void a_mixed_precision_step_stays_on_the_device(void) {
    enum { STEPS = 150 };
    const ConvShape shape = CONV("fitting", 2, 8, 8, {6, 6}, {1, 1});
    Conv *conv = conv_make(&shape, (ConvFormat)FORMAT(miopenHalf, PACKED), FORWARD, RANDOM_REALS);
    CHECK_OK(conv_run(conv, 0, 1, 0, NULL));
    const Tensor *x = conv->x, *target = conv->y, *y = tensor_make(miopenHalf, target->shape, PACKED),
                 *error = tensor_make(miopenFloat, y->shape, PACKED);
    const Tensor *half = tensor_make(miopenHalf, conv->w->shape, PACKED),
                 *scale = tensor_fill(tensor_make(miopenFloat, (Shape)SHAPE(1, 1, 1, 1), PACKED), 0x1p20);
    const Tensor *tracker = number(miopenInt32, 0), *found = number(miopenFloat, 0), *steps = number(miopenInt32, 0);
    Tensor *floats[4];
    for (int i = 0; i < 4; i++) floats[i] = tensor_fill(tensor_make(miopenFloat, half->shape, PACKED), 0);
    const Tensor *w = floats[0], *dw = floats[1], *mean = floats[2], *square = floats[3];
    CHECK_OK(miopenTransformTensor(handle, &ONE, PAIR(w), &ZERO, PAIR(half)));
    for (int step = 0; step < STEPS; step++) {
        CHECK_OK(miopenConvolutionForward(handle, &ONE, PAIR(x), PAIR(half), conv->desc, 0, &ZERO, PAIR(y), NULL, 0));
        CHECK_OK(miopenTransformTensor(handle, &ONE, PAIR(y), &ZERO, PAIR(error)));
        CHECK_OK(miopenTransformTensor(handle, &(float){-1}, PAIR(target), &ONE, PAIR(error)));
        CHECK_OK(miopenOpTensor(handle, miopenTensorOpMul, &ONE, PAIR(error), &ONE, PAIR(scale), &ZERO, PAIR(error)));
        CHECK_OK(miopenTransformTensor(handle, &ONE, PAIR(error), &ZERO, PAIR(y)));
        CHECK_OK(
            miopenConvolutionBackwardWeights(handle, &ONE, PAIR(y), PAIR(x), conv->desc, 0, &ZERO, PAIR(dw), NULL, 0));
        CHECK_OK(miopenExtFindNonFinite(handle, PAIR(dw), PAIR(found)));
        CHECK_OK(miopenFusedAdamWithOutput(handle, PAIR(w), PAIR(w), PAIR(half), PAIR(dw), PAIR(mean), PAIR(mean),
                                           PAIR(square), PAIR(square), NULL, NULL, NULL, NULL, PAIR(steps), PAIR(steps),
                                           0, 0.05f, BETA1, BETA2, 0, EPS, false, false, false, PAIR(scale),
                                           PAIR(found)));
        CHECK_OK(miopenExtUpdateGradScale(handle, PAIR(scale), PAIR(tracker), PAIR(found), 2, 0.5f, 100));
    }
    const double skipped = STEPS - *tensor_read(steps);
    CHECK(skipped >= 4 && skipped <= 8, "%g steps were skipped", skipped);
    CHECK(*tensor_read(scale) == ldexp(1, 21 - (int)skipped), "the scale is %g", *tensor_read(scale));
    Expected *want = expected_make(w);
    for (size_t i = 0; i < w->count; i++) want[i] = (Expected){conv->w->values[i], 0.01};
    CHECK_TENSOR(w, want);
}

static void refuses_bad_arguments(void) {
    use_known_sizes();
    const Tensor *t[4], *one = number(miopenFloat, 1);
    for (int i = 0; i < 4; i++) t[i] = tensor_fill(tensor_make(miopenFloat, (Shape)SHAPE(5), PACKED), 1);
#define ADAM_WITH(mean, step, beta1, amsgrad)                                                                          \
    miopenFusedAdam(handle, PAIR(t[0]), PAIR(t[1]), PAIR(mean), PAIR(t[3]), NULL, NULL, NULL, NULL, step, RATE, beta1, \
                    BETA2, 0, EPS, amsgrad, false, false, NULL, NULL, NULL, NULL)
    CHECK_REFUSED(ADAM_WITH(one, 1, BETA1, false), "expAvgDesc");
    CHECK_REFUSED(ADAM_WITH(t[2], 0, BETA1, false), "state_step");
    CHECK_REFUSED(ADAM_WITH(t[2], 1, 1, false), "beta1");
    CHECK_REFUSED(ADAM_WITH(t[2], 1, BETA1, true), "maxExpAvgSqDesc");
    CHECK_REFUSED(miopenExtFindNonFinite(handle, PAIR(one), PAIR(t[0])), "foundInfDesc");
    for (int i = 0; i < 4; i++) CHECK_UNCHANGED(t[i]);
}

TEST_MAIN(BOTH(adam), TEST(a_mixed_precision_step_stays_on_the_device), TEST(refuses_bad_arguments))
