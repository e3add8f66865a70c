#include <float.h>

#include "activation.h"
#include "special.h"

// Parameters are exact in float, and so is POWER's base for inputs that are multiples of 1 / 64.
static const Function FUNCTIONS[] = {
    {miopenActivationPASTHRU, 0, 0, 0},       {miopenActivationLOGISTIC, 0, 0, 0},
    {miopenActivationTANH, 0.75, 1.5, 0},     {miopenActivationRELU, 0.5, 0, 0},
    {miopenActivationSOFTRELU, 0, 0, 0},      {miopenActivationABS, 0, 0, 0},
    {miopenActivationPOWER, 0.5, 0.25, 2},    {miopenActivationCLIPPEDRELU, 1.5, 0, 0},
    {miopenActivationLEAKYRELU, 0.125, 0, 0}, {miopenActivationELU, 0.75, 0, 0},
    {miopenActivationCLAMP, -2, 1.5, 0},      {miopenExtActivationGELU, 0, 0, 0},
    {miopenExtActivationGELUTANH, 0, 0, 0},   {miopenExtActivationSILU, 0, 0, 0},
    {miopenExtActivationHARDSWISH, 0, 0, 0},
};

static Expected *outputs(const Function *f, const Tensor *x) {
    Expected *want = expected_make(x);
    for (size_t i = 0; i < x->count; i++) {
        want[i] = activated(f, exactly(x->values[i]));
    }
    return want;
}

static Expected *gradients(const Function *f, const Tensor *x, const Tensor *y, const Tensor *dy) {
    Expected *want = expected_make(x);
    for (size_t i = 0; i < x->count; i++) {
        want[i] = gradient_from(f, x->type, x->values[i], y->values[i], dy->values[i]);
    }
    return want;
}

static miopenStatus_t forward(const Function *f, float alpha, const Tensor *x, float beta, const Tensor *y) {
    return miopenActivationForward(handle, activation_make(f), &alpha, x->desc, x->mem, &beta, y->desc, y->mem);
}

static miopenStatus_t backward(const Function *f, float alpha, const Tensor *y, const Tensor *dy, const Tensor *x,
                               float beta, const Tensor *dx) {
    return miopenActivationBackward(handle, activation_make(f), &alpha, y->desc, y->mem, dy->desc, dy->mem, x->desc,
                                    x->mem, &beta, dx->desc, dx->mem);
}

// Multiples of 1 / 64 from -4 to 4, with the functions' corners first.
static Tensor *inputs(miopenDataType_t type, Shape shape, Arrangement arrangement) {
    static const double CORNERS[] = {0, 1.5, -2, 3, -3};
    Tensor *x = tensor_make(type, shape, arrangement);
    for (size_t i = 0; i < x->count; i++) x->values[i] = i < COUNT(CORNERS) ? CORNERS[i] : random_int(-256, 256) / 64.0;
    return with_special(tensor_upload(x));
}

static void check_both_directions(const Function *f, const Tensor *x, Arrangement y_as) {
    for (float beta = 0; beta <= 2; beta += 2) {
        const float alpha = beta ? 0.5f : 1;
        Tensor *y = tensor_make_output(x->type, x->shape, y_as, beta);
        CHECK_OK(forward(f, alpha, x, beta, y));
        CHECK_TENSOR(y, expected_blend(outputs(f, x), y, alpha, beta));

        for (size_t i = 0; i < x->count; i++) y->values[i] = activate(f, x->values[i]);
        const Tensor *dy = sometimes_special(tensor_make_random(x->type, x->shape, PACKED)),
                     *dx = tensor_make_output(x->type, x->shape, y_as, beta);
        CHECK_OK(backward(f, alpha, tensor_upload(y), dy, x, beta, dx));
        CHECK_TENSOR(dx, expected_blend(gradients(f, x, y, dy), dx, alpha, beta));
    }
}

static const Shape ODD_COUNT = SHAPE(3, 5, 7, 11);

static void every_mode(void) {
    EACH(Function, f, FUNCTIONS) {
        test_case("mode %d", f->mode);
        check_both_directions(f, inputs(miopenFloat, ODD_COUNT, PACKED), PACKED);
    }
    test_case("TANH with b = 0");
    check_both_directions(&(Function){miopenActivationTANH, 1, 0, 0}, inputs(miopenFloat, ODD_COUNT, PACKED), PACKED);
}

static void types_and_layouts(void) {
    static const struct Case {
        const char *name;
        miopenActivationMode_t mode;
        miopenDataType_t type;
        Shape shape;
        Arrangement x_as, y_as;
    } CASES[] = {
        {"halves", miopenActivationRELU, miopenHalf, SHAPE(8197), PACKED, PACKED},
        {"bfloat16 into channels last", miopenActivationELU, miopenBFloat16, SHAPE(2, 9, 3, 4, 5), PACKED,
         CHANNELS_LAST},
        {"gaps", miopenActivationRELU, miopenFloat, SHAPE(2, 3, 5, 9), CHANNELS_LAST, GAPPED},
        {"an empty batch", miopenActivationRELU, miopenFloat, SHAPE(0, 3, 5, 8), PACKED, PACKED},
    };
    EACH(struct Case, t, CASES) {
        test_case("%s", t->name);
        check_both_directions(&FUNCTIONS[t->mode], inputs(t->type, t->shape, t->x_as), t->y_as);
    }
}

// After an in-place forward call, its output stands for x too.
static void check_in_place(const Function *f, Tensor *x, Arrangement dy_as) {
    const Tensor *dy = sometimes_special(tensor_make_random(x->type, x->shape, dy_as));
    CHECK_OK(forward(f, 1, x, 0, x));
    CHECK_TENSOR(x, outputs(f, x));
    x->values = tensor_read(x);
    CHECK_OK(backward(f, 1, x, dy, x, 0, dy));
    CHECK_TENSOR(dy, gradients(f, x, x, dy));
}

static void in_place(void) {
    EACH(Function, f, FUNCTIONS) {
        test_case("mode %d", f->mode);
        check_in_place(f, inputs(miopenFloat, ODD_COUNT, PACKED), PACKED);
    }
}

static void random_problem(void) {
    const Function *f = &FUNCTIONS[draw("mode", 0, COUNT(FUNCTIONS) - 1)];
    const miopenDataType_t type = draw_float_type();
    const Shape shape = draw_shape(1, 5, 40000);
    const Arrangement x_as = draw_arrangement("x"), y_as = draw_arrangement_near("y", x_as);
    const bool is_in_place = draw_flag("in_place", 3);
    drawn();
    if (is_in_place) check_in_place(f, inputs(type, shape, x_as), y_as);
    else check_both_directions(f, inputs(type, shape, x_as), y_as);
}

static void random_problems(void) { check_random_problems(3, random_problem); }

static void random_problems_with_special_values(void) { for_each_special(random_problems); }

static void every_mode_with_special_values(void) { for_each_special(every_mode); }

static void types_and_layouts_with_special_values(void) { for_each_special(types_and_layouts); }

static Tensor *listed(miopenDataType_t type, const double *values, int count) {
    Tensor *x = tensor_make(type, (Shape)SHAPE(count), PACKED);
    memcpy(x->values, values, x->count * sizeof *values);
    return tensor_upload(x);
}

static void nan_and_extremes(void) {
    static const double VALUES[] = {NAN, INFINITY, -INFINITY, 1e4, -1e4, 80, -80};
    const Tensor *x = listed(miopenFloat, VALUES, COUNT(VALUES));
    EACH(Function, f, FUNCTIONS) {
        test_case("mode %d", f->mode);
        check_both_directions(f, x, PACKED);
    }
}

// The references here do not go through y, which underflows or overflows for some of these inputs.
static void power_has_no_threshold(void) {
    static const double VALUES[] = {1e-30, 1e-12, 1e-6, 5e-5, 1e-4, 1e-3, 0.5, 300}, EXPONENTS[] = {0.5, 2};
    EACH(miopenDataType_t, type, FLOAT_TYPES)
        EACH(double, g, EXPONENTS) {
            test_case("%s, exponent %g", type_name(*type), *g);
            const Function f = {miopenActivationPOWER, 0, 1, *g};
            const Tensor *x = listed(*type, VALUES, COUNT(VALUES)), *y = tensor_make(*type, x->shape, PACKED);
            const Tensor *dy = tensor_fill(tensor_make(*type, x->shape, PACKED), 1);
            const Tensor *dx = tensor_make(*type, x->shape, PACKED);
            CHECK_OK(forward(&f, 1, x, 0, y));
            CHECK_TENSOR(y, outputs(&f, x));
            CHECK_OK(backward(&f, 1, y, dy, x, 0, dx));
            const double y_rounding = *type == miopenFloat ? FLOAT_EPSILON : *type == miopenHalf ? 0x1p-11 : 0x1p-8;
            Expected *want = expected_make(x);
            for (size_t i = 0; i < x->count; i++) {
                want[i].value = x->values[i] > 0 ? *g * pow(x->values[i], *g - 1) : 0;
                want[i].bound = (ROUNDOFFS + y_rounding) * want[i].value;
            }
            CHECK_TENSOR(dx, want);
        }
}

static void tanh_has_no_threshold(void) {
    const Function small = {miopenActivationTANH, 1, 0x1p-80, 0};
    check_both_directions(&small, inputs(miopenFloat, ODD_COUNT, PACKED), PACKED);
}

static void packed_tensors_pair_in_memory_order(void) {
    const Function *relu = &FUNCTIONS[miopenActivationRELU];
    const Tensor *x = inputs(miopenFloat, (Shape)SHAPE(6, 5), PACKED),
                 *y = tensor_make(miopenFloat, (Shape)SHAPE(2, 5, 3), PACKED);
    CHECK_OK(forward(relu, 1, x, 0, y));
    CHECK_TENSOR(y, outputs(relu, x));
}

static void descriptor(void) {
    miopenActivationMode_t mode;
    double a, b, g;
    CHECK_OK(miopenGetActivationDescriptor(activation_make(NULL), &mode, &a, &b, &g));
    CHECK_EQUAL(mode, miopenActivationPASTHRU);
    const miopenActivationDescriptor_t power = activation_make(&(Function){miopenActivationPOWER, 0.1, 0.2, 0.3});
    CHECK_REFUSED(miopenSetActivationDescriptor(power, (miopenActivationMode_t)11, 1, 1, 1), "mode");
    CHECK_REFUSED(miopenGetActivationDescriptor(power, &mode, &a, &b, NULL), "activGamma");
    CHECK_REFUSED(miopenCreateActivationDescriptor(NULL), "activDesc");
    CHECK_OK(miopenGetActivationDescriptor(power, &mode, &a, &b, &g));
    CHECK(mode == miopenActivationPOWER && a == 0.1 && b == 0.2 && g == 0.3, "the descriptor changed");
    CHECK_OK(miopenDestroyActivationDescriptor(NULL));
}

static void refusals(void) {
    use_known_sizes();
    const Function *f = FUNCTIONS;
    const Shape shape = SHAPE(2, 3, 4);
    const Tensor *x = inputs(miopenFloat, shape, PACKED), *y = inputs(miopenFloat, shape, PACKED);
    const Tensor *half = inputs(miopenHalf, shape, PACKED), *fewer = inputs(miopenFloat, (Shape)SHAPE(23), PACKED);
    CHECK_REFUSED(forward(f, 1, tensor_make(miopenInt32, shape, PACKED), 0, y), "xDesc");
    CHECK_REFUSED(forward(f, 1, half, 0, y), "yDesc");
    CHECK_REFUSED(forward(f, 1, fewer, 0, y), "yDesc");
    CHECK_REFUSED(forward(f, 1, inputs(miopenFloat, (Shape)SHAPE(4, 3, 2), GAPPED), 0, y), "yDesc");
    CHECK_REFUSED(miopenActivationForward(handle, NULL, &ONE, x->desc, x->mem, &ZERO, y->desc, y->mem), "activDesc");
    CHECK_REFUSED(miopenActivationForward(handle, activation_make(f), NULL, x->desc, x->mem, &ZERO, y->desc, y->mem),
                  "alpha");
    CHECK_REFUSED(miopenActivationForward(handle, activation_make(f), &ONE, x->desc, NULL, &ZERO, y->desc, y->mem),
                  "x");
    CHECK_REFUSED(
        miopenActivationForward(handle, activation_make(f), &ONE, x->desc, x->mem, &ZERO, y->desc, fewer->mem), "y");
    CHECK_REFUSED(backward(f, 1, x, half, x, 0, y), "dyDesc");
    CHECK_REFUSED(backward(f, 1, x, x, x, 0, fewer), "dxDesc");
    CHECK_UNCHANGED(y);
    CHECK_UNCHANGED(fewer);
}

TEST_MAIN(TEST(every_mode), TEST(types_and_layouts), TEST(in_place), TEST(nan_and_extremes),
          TEST(packed_tensors_pair_in_memory_order), TEST(descriptor), TEST(refusals), TEST(random_problems),
          TEST(random_problems_with_special_values), TEST(every_mode_with_special_values),
          TEST(types_and_layouts_with_special_values), TEST(power_has_no_threshold), TEST(tanh_has_no_threshold))
