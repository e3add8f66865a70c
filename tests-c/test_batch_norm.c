#include "groups.h"
#include "special.h"

#define EPSILON 1e-5
#define FACTOR 0.25

typedef struct {
    const char *name;
    Shape shape;
    miopenDataType_t type;
    Arrangement arrangement;
    bool per_activation, output_differs, parameters_like_data, blends, also_unsaved;
    double offset, unit;    // x lies from 1 unit below the offset to 2 above; a unit of 0 stands for 1
    Arrangement output_as;  // if it differs
} Case;

static const Case CASES[] = {
    {"whole vectors", SHAPE(3, 5, 4, 8), miopenFloat, .also_unsaved = true},
    {"few channels, so that slices meet in scratch", SHAPE(8, 3, 64, 64), miopenFloat, .also_unsaved = true},
    {"one long channel", SHAPE(5, 1, 128, 128), miopenFloat, .blends = true},
    {"planes of 7x7", SHAPE(5, 9, 7, 7), miopenFloat, .blends = true},
    {"a mean far above the deviation", SHAPE(6, 3, 8, 8), miopenFloat, .offset = 1e4, .also_unsaved = true},
    {"one value for each channel", SHAPE(1, 20, 1, 1), miopenFloat, .also_unsaved = true},
    {"rank 2", SHAPE(9, 24), miopenFloat, .per_activation = true},
    {"rank 3", SHAPE(4, 5, 32), miopenFloat, .also_unsaved = true},
    {"rank 5", SHAPE(2, 3, 4, 5, 6), miopenFloat, .blends = true},
    {"channels last", SHAPE(3, 24, 5, 3), miopenFloat, CHANNELS_LAST, .blends = true, .also_unsaved = true},
    {"channels last, in many slices", SHAPE(4, 128, 40, 33), miopenFloat, CHANNELS_LAST, .also_unsaved = true},
    {"channels last, odd and in many slices", SHAPE(9, 19, 100, 81), miopenFloat, .arrangement = CHANNELS_LAST},
    {"three channels last, rank 5", SHAPE(2, 3, 3, 9, 5), miopenFloat, .arrangement = CHANNELS_LAST},
    {"layouts that differ", SHAPE(2, 18, 5, 7), miopenFloat, CHANNELS_LAST, .output_differs = true, .blends = true},
    {"gaps", SHAPE(2, 3, 5, 19), miopenFloat, GAPPED, .blends = true},
    {"per activation", SHAPE(7, 3, 4, 6), miopenFloat, .per_activation = true, .also_unsaved = true},
    {"per activation, channels last", SHAPE(5, 20, 3, 2), miopenFloat, CHANNELS_LAST, .per_activation = true},
    {"per activation, rank 5", SHAPE(33, 2, 3, 3, 3), miopenFloat, .per_activation = true, .blends = true},
    {"half", SHAPE(4, 3, 32, 40), miopenHalf, .blends = true, .also_unsaved = true},
    {"half, planes of 14x14", SHAPE(3, 5, 14, 14), miopenHalf, .parameters_like_data = true},
    {"half, planes of 7x7", SHAPE(3, 5, 7, 7), miopenHalf, .blends = true},
    {"half, channels last", SHAPE(3, 40, 6, 5), miopenHalf, .arrangement = CHANNELS_LAST},
    {"bfloat16", SHAPE(4, 3, 8, 6), miopenBFloat16, .blends = true},
    {"bfloat16, channels last", SHAPE(3, 16, 6, 5), miopenBFloat16, CHANNELS_LAST, .parameters_like_data = true},
};

typedef struct {
    const Case *of;
    miopenBatchNormMode_t mode;
    float alpha, beta;
    Tensor *x, *scale, *bias;
    Groups groups;
    Expected *mean, *variance, *inverse;
} Layer;

static Tensor *parameter(const Layer *l) {
    return tensor_make(l->of->parameters_like_data ? l->of->type : miopenFloat, l->groups.shape, PACKED);
}

static Tensor *output(const Layer *l) {
    const Case *c = l->of;
    Tensor *tensor = tensor_make(c->type, c->shape, c->output_differs ? c->output_as : c->arrangement);
    return c->blends ? tensor_random(tensor, -1, 1) : tensor;
}

static Expected inverse_deviation(Expected variance) {
    const double inverse = 1 / sqrt(variance.value + EPSILON);
    return (Expected){inverse, inverse * (0.5 * variance.bound * inverse * inverse + 8 * FLOAT_EPSILON)};
}

static Layer layer_make(const Case *c) {
    test_case("%s", c->name);
    Layer l = {.of = c, .mode = c->per_activation ? miopenBNPerActivation : miopenBNSpatial};
    l.alpha = c->blends ? 0.5f : 1, l.beta = c->blends ? 2 : 0;
    const double unit = c->unit ? c->unit : 1;
    l.x = tensor_random(tensor_make(c->type, c->shape, c->arrangement), c->offset - unit, c->offset + 2 * unit);
    with_special(l.x);
    l.groups = groups_make(l.x, c->per_activation ? 1 : ~2u);
    l.scale = tensor_random(parameter(&l), 0.5, 2), l.bias = tensor_random(parameter(&l), -1, 1);
    l.mean = expected_make(l.scale), l.variance = expected_make(l.scale), l.inverse = expected_make(l.scale);
    for (size_t g = 0; g < l.groups.count && l.groups.size > 0; g++) {
        const Moments moments = group_moments(l.x, l.groups, g);
        l.mean[g] = moments.mean, l.variance[g] = moments.variance, l.inverse[g] = inverse_deviation(moments.variance);
    }
    return l;
}

static Expected normalised(double x, Expected mean, Expected inverse) {
    const double distance = fabs(x - mean.value);
    return (Expected){(x - mean.value) * inverse.value,
                      mean.bound * inverse.value + distance * (inverse.bound + 3 * FLOAT_EPSILON * inverse.value)};
}

static const Expected *expected_y(const Layer *l, const Expected *mean, const Expected *inverse, const Tensor *y) {
    Expected *want = expected_make(y);
    for (size_t g = 0; g < l->groups.count; g++) {
        EACH_MEMBER(i, l->groups, g) {
            const Expected unit = normalised(l->x->values[i], mean[g], inverse[g]);
            const double value = l->scale->values[g] * unit.value + l->bias->values[g];
            want[i] = (Expected){value, l->scale->values[g] * unit.bound + FLOAT_EPSILON * fabs(value)};
        }
    }
    return expected_blend(want, y, l->alpha, l->beta);
}

// Exactly what a tensor holds.
static Expected *held(const Tensor *tensor) {
    Expected *values = expected_make(tensor);
    for (size_t i = 0; i < tensor->count; i++) values[i].value = tensor->values[i];
    return values;
}

static Expected *copy_of(const Expected *statistic, const Tensor *like) {
    return memcpy(expected_make(like), statistic, like->count * sizeof *statistic);
}

static Tensor *rounded(const Layer *l, const Expected *statistic) {
    Tensor *tensor = parameter(l);
    for (size_t g = 0; g < tensor->count; g++) tensor->values[g] = statistic[g].value;
    return tensor_upload(tensor);
}

static miopenStatus_t train(Layer *l, const Tensor *y, Memory mean, Memory variance, Memory saved, Memory inverse) {
    return miopenBatchNormalizationForwardTraining(handle, l->mode, &l->alpha, &l->beta, l->x->desc, l->x->mem, y->desc,
                                                   y->mem, l->scale->desc, l->scale->mem, l->bias->mem, FACTOR, mean,
                                                   variance, EPSILON, saved, inverse);
}

static miopenStatus_t infer(Layer *l, const Tensor *y, Memory mean, Memory variance) {
    return miopenBatchNormalizationForwardInference(handle, l->mode, &l->alpha, &l->beta, l->x->desc, l->x->mem,
                                                    y->desc, y->mem, l->scale->desc, l->scale->mem, l->bias->mem, mean,
                                                    variance, EPSILON);
}

// The parameters' alpha and beta are the data's, swapped where they blend.
static miopenStatus_t differentiate(Layer *l, const Tensor *dy, const Tensor *dx, Memory d_scale, Memory d_bias,
                                    Memory mean, Memory inverse) {
    const float *alpha = l->of->blends ? &l->beta : &ONE, *beta = l->of->blends ? &l->alpha : &ZERO;
    return miopenBatchNormalizationBackward(handle, l->mode, &l->alpha, &l->beta, alpha, beta, l->x->desc, l->x->mem,
                                            dy->desc, dy->mem, dx->desc, dx->mem, l->scale->desc, l->scale->mem,
                                            d_scale, d_bias, EPSILON, mean, inverse);
}

// Bit k of `nulls` leaves out the k-th optional pointer.
static void check_training(Layer *l, const Tensor *y, unsigned nulls) {
    const Tensor *mean = tensor_random(parameter(l), -1, 1), *variance = tensor_random(parameter(l), 0.5, 2);
    const Tensor *saved_mean = parameter(l), *saved_inverse = parameter(l);
    CHECK_OK(train(l, y, nulls & 1 ? NULL : mean->mem, nulls & 2 ? NULL : variance->mem,
                   nulls & 4 ? NULL : saved_mean->mem, nulls & 8 ? NULL : saved_inverse->mem));
    CHECK_TENSOR(y, expected_y(l, l->mean, l->inverse, y));
    CHECK_TENSOR(saved_mean, nulls & 12 ? NULL : expected_inf_or_nan(copy_of(l->mean, mean), saved_mean));
    CHECK_TENSOR(saved_inverse, nulls & 12 ? NULL : l->inverse);
    Expected *new_mean = expected_inf_or_nan(copy_of(l->mean, mean), mean), *unbiased = expected_make(mean);
    const double size = (double)l->groups.size, correction = size / fmax(size - 1, 1);
    for (size_t g = 0; g < mean->count; g++)
        unbiased[g] = (Expected){l->variance[g].value * correction, l->variance[g].bound * correction};
    CHECK_TENSOR(mean, nulls & 3 ? NULL : expected_blend(new_mean, mean, FACTOR, 1 - FACTOR));
    CHECK_TENSOR(variance, nulls & 3 ? NULL : expected_blend(unbiased, variance, FACTOR, 1 - FACTOR));
}

static void check_inference(Layer *l, const Tensor *y) {
    const Tensor *mean = tensor_random(parameter(l), -1, 1), *variance = tensor_random(parameter(l), 0.5, 2);
    Expected *inverse = held(variance);
    for (size_t g = 0; g < mean->count; g++) inverse[g] = inverse_deviation(inverse[g]);
    CHECK_OK(infer(l, y, mean->mem, variance->mem));
    CHECK_TENSOR(y, expected_y(l, held(mean), inverse, y));
    CHECK_UNCHANGED(mean);
    CHECK_UNCHANGED(variance);
}

// Bit k of `nulls` leaves out the k-th saved pointer.
static void check_backward(Layer *l, unsigned nulls, bool in_place) {
    const Tensor *saved_mean = rounded(l, l->mean), *saved_inverse = rounded(l, l->inverse);
    const Expected *mean = nulls ? l->mean : held(saved_mean), *inverse = nulls ? l->inverse : held(saved_inverse);
    const Tensor *dy = sometimes_special(tensor_random(output(l), -1, 2)), *dx = in_place ? dy : output(l);
    Tensor *d_scale = parameter(l), *d_bias = parameter(l);
    if (l->of->blends) tensor_random(d_scale, -1, 1), tensor_random(d_bias, -1, 1);
    CHECK_OK(differentiate(l, dy, dx, d_scale->mem, d_bias->mem, nulls & 1 ? NULL : saved_mean->mem,
                           nulls & 2 ? NULL : saved_inverse->mem));

    Expected *want = expected_make(dx), *products = expected_make(d_scale), *sums = expected_make(d_bias);
    const double size = (double)l->groups.size, error = sum_error(l->groups.size);
    for (size_t g = 0; g < l->groups.count; g++) {
        EACH_MEMBER(i, l->groups, g) {
            const Expected unit = normalised(l->x->values[i], mean[g], inverse[g]);
            sums[g].value += dy->values[i], sums[g].bound += error * fabs(dy->values[i]);
            products[g].value += dy->values[i] * unit.value;
            products[g].bound += fabs(dy->values[i]) * (unit.bound + error * fabs(unit.value));
        }
        EACH_MEMBER(i, l->groups, g) {
            const Expected unit = normalised(l->x->values[i], mean[g], inverse[g]);
            const double mean_dy = sums[g].value / size, along = unit.value * products[g].value / size;
            const double rest = dy->values[i] - mean_dy - along, scale = l->scale->values[g];
            const double inherited =
                (sums[g].bound + unit.bound * fabs(products[g].value) + fabs(unit.value) * products[g].bound) / size;
            const double own = 8 * FLOAT_EPSILON * (fabs(dy->values[i]) + fabs(mean_dy) + fabs(along));
            want[i] = (Expected){scale * inverse[g].value * rest,
                                 scale * (inverse[g].value * (inherited + own) + inverse[g].bound * fabs(rest))};
        }
    }
    const float alpha = l->of->blends ? l->beta : 1, beta = l->of->blends ? l->alpha : 0;
    CHECK_TENSOR(dx, expected_inf_or_nan(expected_blend(want, dx, l->alpha, l->beta), dx));
    CHECK_TENSOR(d_scale, expected_inf_or_nan(expected_blend(products, d_scale, alpha, beta), d_scale));
    CHECK_TENSOR(d_bias, expected_blend(sums, d_bias, alpha, beta));
}

static void every_call_matches_the_reference(void) {
    EACH(Case, c, CASES) {
        Layer l = layer_make(c);
        check_training(&l, output(&l), 0);
        check_inference(&l, output(&l));
        check_backward(&l, 0, false);
        if (c->also_unsaved) check_backward(&l, 3, false);
    }
}

// The deviation is 0.01, only ten of the mean's ulps. A 16-bit type gets the least one that it can hold.
static void a_large_mean_costs_no_accuracy(void) {
    static const Case ODD_PLANES = {"planes of 29x31", SHAPE(3, 16, 29, 31), miopenFloat, .also_unsaved = true};
    for (size_t i = 0; i <= COUNT(CASES); i++) {
        Case c = i < COUNT(CASES) ? CASES[i] : ODD_PLANES;
        c.offset = 1e4, c.unit = c.type == miopenFloat ? 0.0115 : c.type == miopenHalf ? 4 : 32;
        Layer l = layer_make(&c);
        for (size_t g = 0; g < l.groups.count; g++)
            CHECK(l.variance[g].bound <= 0.002 * l.variance[g].value, "the variance's bound is above 0.2%%");
        check_training(&l, output(&l), 0);
        if (c.also_unsaved) check_backward(&l, 3, false);
    }
}

static void random_problem(void) {
    Case c = {.type = draw_float_type(), .output_differs = true};
    c.shape = draw_shape(2, 5, 200000);
    c.arrangement = draw_arrangement("x"), c.output_as = draw_arrangement_near("y", c.arrangement);
    c.per_activation = draw_flag("per_activation", 3), c.parameters_like_data = draw_flag("parameters_like_data", 4);
    c.blends = draw_flag("blends", 2);
    const bool in_place = draw_flag("in_place", 3);
    const unsigned nulls = draw_flag("has_nulls", 3) ? (unsigned)draw("nulls", 1, 15) : 0;
    const int pass = draw("pass", 0, 2);
    if (draw_flag("large_mean", 4)) c.offset = 1e4, c.unit = 0.0115;
    c.name = drawn();
    Layer l = layer_make(&c);
    if (pass == 0) check_training(&l, in_place ? l.x : output(&l), nulls);
    if (pass == 1) check_inference(&l, in_place ? l.x : output(&l));
    if (pass == 2) check_backward(&l, nulls & 3, in_place);
}

static void random_problems(void) { check_random_problems(3, random_problem); }

static void random_problems_with_special_values(void) { for_each_special(random_problems); }

static void every_call_with_special_values(void) { for_each_special(every_call_matches_the_reference); }

static void a_pair_with_a_null_is_left_out(void) {
    Layer l = layer_make(&CASES[0]);
    for (unsigned nulls = 1; nulls < 16; nulls++) {
        test_case("nulls %#x", nulls);
        check_training(&l, output(&l), nulls);
        if (nulls > 3) continue;
        check_backward(&l, nulls, false);
        const Tensor *y = output(&l), *estimate = tensor_fill(parameter(&l), 7);
        CHECK_OK(infer(&l, y, nulls & 1 ? NULL : estimate->mem, nulls & 2 ? NULL : estimate->mem));
        CHECK_TENSOR(y, expected_y(&l, l.mean, l.inverse, y));
        CHECK_UNCHANGED(estimate);
    }
}

static void works_in_place(void) {
    for (const Case *c = CASES; c < CASES + 2; c++) {
        Layer l = layer_make(c);
        check_backward(&l, 0, true);
        check_training(&l, l.x, 0);
    }
}

static void a_constant_channel_gives_exactly_the_bias(void) {
    Layer l = layer_make(&CASES[1]);
    const Tensor *y = output(&l);
    tensor_fill(l.x, 1234.567);
    Expected *want = expected_make(y);
    for (size_t g = 0; g < l.groups.count; g++)
        EACH_MEMBER(i, l.groups, g) want[i].value = l.bias->values[g];
    CHECK_OK(train(&l, y, NULL, NULL, NULL, NULL));
    CHECK_TENSOR(y, want);
}

static void two_runs_give_equal_bits(void) {
    Layer l = layer_make(&CASES[1]);
    const Tensor *first = output(&l), *second = output(&l);
    CHECK_OK(train(&l, first, NULL, NULL, NULL, NULL));
    CHECK_OK(train(&l, second, NULL, NULL, NULL, NULL));
    CHECK(!memcmp(buffer_read(first->buffer), buffer_read(second->buffer), first->buffer->bytes), "y differs");
}

static void an_empty_batch_has_no_statistics_and_zero_gradients(void) {
    static const Case empty = {"a batch of 0", SHAPE(0, 20, 4, 4), .type = miopenFloat};
    Layer l = layer_make(&empty);
    const Tensor *mean = tensor_fill(parameter(&l), 3), *variance = tensor_fill(parameter(&l), 4);
    CHECK_OK(train(&l, l.x, mean->mem, variance->mem, NULL, NULL));
    CHECK_OK(train(&l, l.x, NULL, NULL, mean->mem, variance->mem));
    CHECK_OK(infer(&l, l.x, mean->mem, variance->mem));
    CHECK_UNCHANGED(mean);
    CHECK_UNCHANGED(variance);
    check_backward(&l, 0, false);
    check_backward(&l, 3, false);
}

static void derives_a_packed_float_descriptor(void) {
    const Shape shapes[] = {SHAPE(2, 3), SHAPE(2, 3, 4), SHAPE(2, 3, 4, 5), SHAPE(2, 3, 4, 5, 6)},
                flat = SHAPE(2, 3, 4);
    const Tensor *derived = tensor_make(miopenHalf, flat, PACKED),
                 *other = tensor_make(miopenFloat, (Shape)SHAPE(2), PACKED);
    EACH(Shape, shape, shapes) {
        for (miopenBatchNormMode_t mode = miopenBNPerActivation; mode <= miopenBNSpatial; mode++) {
            const Tensor *x = tensor_make(miopenHalf, *shape, CHANNELS_LAST);
            const Tensor *want = tensor_make(miopenFloat, groups_make(x, mode ? ~2u : 1).shape, PACKED);
            miopenDataType_t type;
            int lengths[MAX_RANK] = {0}, strides[MAX_RANK] = {0};
            CHECK_OK(miopenDeriveBNTensorDescriptor(derived->desc, x->desc, mode));
            CHECK_REFUSED(miopenDeriveBNTensorDescriptor(derived->desc, other->desc, mode), "xDesc");
            CHECK_REFUSED(miopenDeriveBNTensorDescriptor(derived->desc, x->desc, 2), "bn_mode");
            CHECK_REFUSED(miopenDeriveBNTensorDescriptor(NULL, x->desc, mode), "derivedBnDesc");
            CHECK_OK(miopenGetTensorDescriptor(derived->desc, &type, lengths, strides));
            CHECK_EQUAL(type, miopenFloat);
            CHECK(!memcmp(lengths, want->shape.lengths, sizeof lengths), "wrong lengths in mode %d", mode);
            CHECK(!memcmp(strides, want->strides, sizeof strides), "wrong strides in mode %d", mode);
        }
    }
}

static void refuses_bad_arguments(void) {
    use_known_sizes();
    Layer good = layer_make(&CASES[0]), l;
    const Tensor *y = output(&good), *p = parameter(&good);
    Tensor *small = tensor_make(miopenFloat, (Shape)SHAPE(1, 2, 1, 1), PACKED), absent = *good.bias, no_y = *y;
    absent.mem = no_y.mem = NULL;
    l = good, l.mode = 2;
    CHECK_REFUSED(train(&l, y, NULL, NULL, NULL, NULL), "bn_mode");
    l = good, l.mode = miopenBNPerActivation;
    CHECK_REFUSED(train(&l, y, NULL, NULL, NULL, NULL), "bnScaleBiasMeanVarDesc");
    CHECK_REFUSED(differentiate(&l, l.x, y, p->mem, p->mem, NULL, NULL), "bnScaleBiasDiffDesc");
    l = good, l.scale = tensor_make(miopenHalf, good.groups.shape, PACKED);
    CHECK_REFUSED(infer(&l, y, p->mem, p->mem), "bnScaleBiasMeanVarDesc");
    l = good, l.x = tensor_make(miopenInt32, good.of->shape, PACKED);
    CHECK_REFUSED(infer(&l, y, p->mem, p->mem), "xDesc");
    l = good, l.scale = &absent;
    CHECK_REFUSED(infer(&l, y, p->mem, p->mem), "bnScale");
    l = good, l.bias = &absent;
    CHECK_REFUSED(train(&l, y, NULL, NULL, NULL, NULL), "bnBias");
    CHECK_REFUSED(train(&good, &no_y, NULL, NULL, p->mem, p->mem), "y");
    CHECK_REFUSED(train(&good, small, NULL, NULL, NULL, NULL), "yDesc");
    CHECK_REFUSED(train(&good, y, p->mem, small->mem, NULL, NULL), "resultRunningVariance");
    CHECK_REFUSED(infer(&good, y, small->mem, p->mem), "estimatedMean");
    CHECK_REFUSED(differentiate(&good, small, y, p->mem, p->mem, NULL, NULL), "dyDesc");
    CHECK_REFUSED(differentiate(&good, good.x, small, p->mem, p->mem, NULL, NULL), "dxDesc");
    CHECK_REFUSED(differentiate(&good, good.x, y, NULL, p->mem, NULL, NULL), "resultBnScaleDiff");
    CHECK_REFUSED(differentiate(&good, good.x, y, p->mem, NULL, NULL, NULL), "resultBnBiasDiff");
    CHECK_UNCHANGED(y);
    CHECK_UNCHANGED(p);
    CHECK_UNCHANGED(small);
}

TEST_MAIN(TEST(every_call_matches_the_reference), TEST(a_pair_with_a_null_is_left_out), TEST(works_in_place),
          TEST(a_constant_channel_gives_exactly_the_bias), TEST(two_runs_give_equal_bits),
          TEST(an_empty_batch_has_no_statistics_and_zero_gradients), TEST(derives_a_packed_float_descriptor),
          TEST(refuses_bad_arguments), TEST(random_problems), TEST(random_problems_with_special_values),
          TEST(every_call_with_special_values), TEST(a_large_mean_costs_no_accuracy))
