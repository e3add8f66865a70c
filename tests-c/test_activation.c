#include "draw.h"

typedef struct {
    miopenActivationMode_t mode;
    double a, b, g;
} Function;

// Parameters are exact in float, and so is POWER's base for inputs that are multiples of 1 / 64.
static const Function FUNCTIONS[] = {
    {miopenActivationPASTHRU, 0, 0, 0},        {miopenActivationLOGISTIC, 0, 0, 0},
    {miopenActivationTANH, 0.75, 1.5, 0},      {miopenActivationRELU, 0.5, 0, 0},
    {miopenActivationSOFTRELU, 0, 0, 0},       {miopenActivationABS, 0, 0, 0},
    {miopenActivationPOWER, 0.5, 0.25, 2},     {miopenActivationCLIPPEDRELU, 1.5, 0, 0},
    {miopenActivationLEAKYRELU, 0.125, 0, 0},  {miopenActivationELU, 0.75, 0, 0},
};

// OpenCL allows pow 16 ulps, tanh 5, exp 3 and a division 2.5; an ulp is at most two roundoffs.
static const double ROUNDOFFS = 36 * FLOAT_EPSILON;

static double activate(const Function *f, double x) {
    switch (f->mode) {
    case miopenActivationLOGISTIC: return 1 / (1 + exp(-x));
    case miopenActivationTANH: return f->b * tanh(f->a * x);
    case miopenActivationRELU: return isnan(x) ? x : fmax(x, 0);
    case miopenActivationSOFTRELU: return x > 700 ? x : log1p(exp(x));
    case miopenActivationABS: return fabs(x);
    case miopenActivationPOWER: return f->a + f->b * x <= 1e-6 ? 0 : pow(f->a + f->b * x, f->g);
    case miopenActivationCLIPPEDRELU: return fmin(f->a, fmax(x, 0));
    case miopenActivationLEAKYRELU: return x > 0 ? x : f->a * x;
    case miopenActivationELU: return x > 0 ? x : f->a * expm1(x);
    default: return x;
    }
}

static double slope(const Function *f, double x, double y) {
    switch (f->mode) {
    case miopenActivationLOGISTIC: return y * (1 - y);
    case miopenActivationTANH: return fabs(f->b) <= 1e-6 ? 0 : f->a * (f->b - y * y / f->b);
    case miopenActivationRELU: return x > 0;
    case miopenActivationSOFTRELU: return 1 / (1 + exp(-x));
    case miopenActivationABS: return x > 0 ? 1 : -1;
    case miopenActivationPOWER: return f->a + f->b * x <= 1e-6 ? 0 : f->g * f->b * y / (f->a + f->b * x);
    case miopenActivationCLIPPEDRELU: return x > 0 && x <= f->a;
    case miopenActivationLEAKYRELU: return x > 0 ? 1 : f->a;
    case miopenActivationELU: return x > 0 ? 1 : y + f->a;
    default: return 1;
    }
}

static Expected *outputs(const Function *f, const Tensor *x) {
    Expected *want = expected_make(x);
    for (size_t i = 0; i < x->count; i++) {
        want[i].value = activate(f, x->values[i]);
        want[i].bound = ROUNDOFFS * fabs(want[i].value);
    }
    return want;
}

static Expected *gradients(const Function *f, const Tensor *x, const Tensor *y, const Tensor *dy) {
    Expected *want = expected_make(x);
    for (size_t i = 0; i < x->count; i++) {
        want[i].value = dy->values[i] * slope(f, x->values[i], y->values[i]);
        // TANH's slope is a difference of rounded terms.
        const double cancelled = f->mode == miopenActivationTANH ? fabs(dy->values[i] * f->a * f->b) : 0;
        want[i].bound = ROUNDOFFS * (fabs(want[i].value) + cancelled);
    }
    return want;
}

static void destroy_activation(void *activation) { CHECK_OK(miopenDestroyActivationDescriptor(activation)); }

static miopenActivationDescriptor_t describe(const Function *f) {
    miopenActivationDescriptor_t activation;
    CHECK_OK(miopenCreateActivationDescriptor(&activation));
    at_test_end(destroy_activation, activation);
    if (f) CHECK_OK(miopenSetActivationDescriptor(activation, f->mode, f->a, f->b, f->g));
    return activation;
}

static miopenStatus_t forward(const Function *f, float alpha, const Tensor *x, float beta, const Tensor *y) {
    return miopenActivationForward(handle, describe(f), &alpha, x->desc, x->mem, &beta, y->desc, y->mem);
}

static miopenStatus_t backward(const Function *f, float alpha, const Tensor *y, const Tensor *dy, const Tensor *x,
                               float beta, const Tensor *dx) {
    return miopenActivationBackward(handle, describe(f), &alpha, y->desc, y->mem, dy->desc, dy->mem, x->desc, x->mem,
                                    &beta, dx->desc, dx->mem);
}

// Multiples of 1 / 64 from -4 to 4, with the functions' corners first.
static Tensor *inputs(miopenDataType_t type, Shape shape, Arrangement arrangement) {
    static const double CORNERS[] = {0, 1.5, -2};
    Tensor *x = tensor_make(type, shape, arrangement);
    for (size_t i = 0; i < x->count; i++) x->values[i] = i < COUNT(CORNERS) ? CORNERS[i] : random_int(-256, 256) / 64.0;
    return tensor_upload(x);
}

static void check_both_directions(const Function *f, const Tensor *x, Arrangement y_as) {
    for (float beta = 0; beta <= 2; beta += 2) {
        const float alpha = beta ? 0.5f : 1;
        Tensor *y = tensor_make_output(x->type, x->shape, y_as, beta);
        CHECK_OK(forward(f, alpha, x, beta, y));
        CHECK_TENSOR(y, expected_blend(outputs(f, x), y, alpha, beta));

        for (size_t i = 0; i < x->count; i++) y->values[i] = activate(f, x->values[i]);
        const Tensor *dy = tensor_make_random(x->type, x->shape, PACKED),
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
    const Tensor *dy = tensor_make_random(x->type, x->shape, dy_as);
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

static void nan_and_extremes(void) {
    static const double VALUES[] = {NAN, INFINITY, -INFINITY, 1e4, -1e4, 80, -80};
    Tensor *x = tensor_make(miopenFloat, (Shape)SHAPE(COUNT(VALUES)), PACKED);
    memcpy(x->values, VALUES, sizeof VALUES);
    tensor_upload(x);
    EACH(Function, f, FUNCTIONS) {
        test_case("mode %d", f->mode);
        const Tensor *y = tensor_fill(tensor_make(miopenFloat, x->shape, PACKED), 7);
        CHECK_OK(forward(f, 1, x, 0, y));
        CHECK_TENSOR(y, outputs(f, x));
    }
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
    CHECK_OK(miopenGetActivationDescriptor(describe(NULL), &mode, &a, &b, &g));
    CHECK_EQUAL(mode, miopenActivationPASTHRU);
    const miopenActivationDescriptor_t power = describe(&(Function){miopenActivationPOWER, 0.1, 0.2, 0.3});
    CHECK_REFUSED(miopenSetActivationDescriptor(power, (miopenActivationMode_t)10, 1, 1, 1), "mode");
    CHECK_REFUSED(miopenGetActivationDescriptor(power, &mode, &a, &b, NULL), "activGamma");
    CHECK_REFUSED(miopenCreateActivationDescriptor(NULL), "activDesc");
    CHECK_OK(miopenGetActivationDescriptor(power, &mode, &a, &b, &g));
    CHECK(mode == miopenActivationPOWER && a == 0.1 && b == 0.2 && g == 0.3, "the descriptor changed");
    CHECK_OK(miopenDestroyActivationDescriptor(NULL));
}

static void refusals(void) {
    const Function *f = FUNCTIONS;
    const Shape shape = SHAPE(2, 3, 4);
    const Tensor *x = inputs(miopenFloat, shape, PACKED), *y = inputs(miopenFloat, shape, PACKED);
    const Tensor *half = inputs(miopenHalf, shape, PACKED), *fewer = inputs(miopenFloat, (Shape)SHAPE(23), PACKED);
    CHECK_REFUSED(forward(f, 1, tensor_make(miopenInt32, shape, PACKED), 0, y), "xDesc");
    CHECK_REFUSED(forward(f, 1, half, 0, y), "yDesc");
    CHECK_REFUSED(forward(f, 1, fewer, 0, y), "yDesc");
    CHECK_REFUSED(forward(f, 1, inputs(miopenFloat, (Shape)SHAPE(4, 3, 2), GAPPED), 0, y), "yDesc");
    CHECK_REFUSED(miopenActivationForward(handle, NULL, &ONE, x->desc, x->mem, &ZERO, y->desc, y->mem), "activDesc");
    CHECK_REFUSED(miopenActivationForward(handle, describe(f), NULL, x->desc, x->mem, &ZERO, y->desc, y->mem), "alpha");
    CHECK_REFUSED(miopenActivationForward(handle, describe(f), &ONE, x->desc, NULL, &ZERO, y->desc, y->mem), "x");
    CHECK_REFUSED(miopenActivationForward(handle, describe(f), &ONE, x->desc, x->mem, &ZERO, y->desc, fewer->mem), "y");
    CHECK_REFUSED(backward(f, 1, x, half, x, 0, y), "dyDesc");
    CHECK_REFUSED(backward(f, 1, x, x, x, 0, fewer), "dxDesc");
    CHECK_UNCHANGED(y);
    CHECK_UNCHANGED(fewer);
}

TEST_MAIN(TEST(every_mode), TEST(types_and_layouts), TEST(in_place), TEST(nan_and_extremes),
          TEST(packed_tensors_pair_in_memory_order), TEST(descriptor), TEST(refusals), TEST(random_problems))
