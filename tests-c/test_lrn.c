#include "special.h"

typedef struct {
    const char *name;
    miopenLRNMode_t mode;
    unsigned n;
    double b;
    miopenDataType_t type;
    Shape shape;
    Arrangement x_as, y_as;
} Case;

static const double A = 0.8, K = 1.5;

static void destroy_lrn(void *lrn) { CHECK_OK(miopenDestroyLRNDescriptor(lrn)); }

static miopenLRNDescriptor_t describe(const Case *t) {
    miopenLRNDescriptor_t lrn;
    CHECK_OK(miopenCreateLRNDescriptor(&lrn));
    at_test_end(destroy_lrn, lrn);
    if (t) CHECK_OK(miopenSetLRNDescriptor(lrn, t->mode, t->n, A, t->b, K));
    return lrn;
}

static double sum_factor(const Case *t) { return A / t->n / (t->mode == miopenLRNCrossChannel ? 1 : t->n); }

static bool window_holds(const Case *t, size_t centre, size_t other) {
    for (int axis = 3; axis >= 0; axis--) {
        const size_t length = (size_t)t->shape.lengths[axis];
        const long distance = (long)(other % length) - (long)(centre % length);
        const long n = (t->mode == miopenLRNCrossChannel ? axis == 1 : axis >= 2) ? (long)t->n : 1;
        if (distance < -((n - 1) / 2) || distance > n / 2) return false;
        centre /= length, other /= length;
    }
    return true;
}

// Roundoffs: one for each term of a sum, and these for pow (16 ulps), a division and the products round them.
enum { OTHER_ROUNDOFFS = 48 };

static Expected *scales(const Case *t, const Tensor *x) {
    Expected *want = expected_make(x);
    for (size_t i = 0; i < x->count; i++) {
        double squares = 0, terms = 0;
        for (size_t j = 0; j < x->count; j++)
            if (window_holds(t, i, j)) squares += x->values[j] * x->values[j], terms++;
        want[i].value = K + sum_factor(t) * squares;
        want[i].bound = (terms + 4) * FLOAT_EPSILON * want[i].value;
    }
    return want;
}

static Expected *outputs(const Case *t, const Tensor *x, const Expected *scale) {
    Expected *want = expected_make(x);
    for (size_t i = 0; i < x->count; i++) {
        want[i].value = x->values[i] * pow(scale[i].value, -t->b);
        const double scale_error = isinf(scale[i].value) ? 0 : scale[i].bound / scale[i].value;
        want[i].bound = fabs(want[i].value) * (t->b * scale_error + OTHER_ROUNDOFFS * FLOAT_EPSILON);
    }
    return want;
}

static Expected *gradients(const Case *t, const Tensor *x, const Tensor *y, const Tensor *dy, const Tensor *scale) {
    Expected *want = expected_make(x);
    for (size_t i = 0; i < x->count; i++) {
        double sum = dy->values[i] * pow(scale->values[i], -t->b), size = fabs(sum), terms = OTHER_ROUNDOFFS;
        for (size_t j = 0; j < x->count; j++) {
            if (!window_holds(t, j, i)) continue;
            const double term =
                2 * t->b * sum_factor(t) * x->values[i] * dy->values[j] * y->values[j] / scale->values[j];
            sum -= term, size += fabs(term), terms++;
        }
        want[i] = (Expected){sum, terms * FLOAT_EPSILON * size};
    }
    return want;
}

static miopenStatus_t forward(miopenLRNDescriptor_t lrn, float alpha, const Tensor *x, float beta, const Tensor *y,
                              const Tensor *scale) {
    return miopenLRNForward(handle, lrn, &alpha, x->desc, x->mem, &beta, y->desc, y->mem, scale,
                            scale ? scale->mem : NULL);
}

static miopenStatus_t backward(miopenLRNDescriptor_t lrn, float alpha, const Tensor *y, const Tensor *dy,
                               const Tensor *x, float beta, const Tensor *dx, Memory workspace) {
    return miopenLRNBackward(handle, lrn, &alpha, y->desc, y->mem, dy->desc, dy->mem, x->desc, x->mem, &beta, dx->desc,
                             dx->mem, workspace);
}

static void check_case(const Case *t) {
    test_case("%s", t->name);
    const miopenLRNDescriptor_t lrn = describe(t);
    const Tensor *x = with_special(tensor_make_random(t->type, t->shape, t->x_as)),
                 *dy = sometimes_special(tensor_make_random(t->type, t->shape, t->x_as));
    Tensor *y = tensor_make(t->type, t->shape, t->y_as), *scale = tensor_make(t->type, t->shape, t->y_as);
    const Expected *want_scale = scales(t, x);
    CHECK_OK(forward(lrn, 1, x, 0, y, scale));
    CHECK_TENSOR(y, outputs(t, x, want_scale));
    CHECK_TENSOR(scale, want_scale);
    const Tensor *blended = tensor_make_random(t->type, t->shape, t->y_as);
    CHECK_OK(forward(lrn, 0.5f, x, 2, blended, NULL));
    CHECK_TENSOR(blended, expected_blend(outputs(t, x, want_scale), blended, 0.5f, 2));

    // Scales of the caller's own show that they are read, not computed again.
    y->values = tensor_read(y);
    tensor_random(scale, 1, 3);
    for (float beta = 0; beta <= 2; beta += 2) {
        const Tensor *dx = tensor_make_output(t->type, t->shape, t->x_as, beta);
        CHECK_OK(backward(lrn, 0.5f, y, dy, x, beta, dx, scale->mem));
        CHECK_TENSOR(dx, expected_blend(gradients(t, x, y, dy, scale), dx, 0.5f, beta));
    }
}

#define ACROSS miopenLRNCrossChannel
#define WITHIN miopenLRNWithinChannel

static void forward_and_backward(void) {
    static const Case CASES[] = {
        {"across channels, in vectors", ACROSS, 5, 0.75, miopenFloat, SHAPE(2, 7, 4, 4), PACKED, PACKED},
        {"across channels, even, odd planes", ACROSS, 4, 0.6, miopenFloat, SHAPE(2, 8, 3, 3), PACKED, PACKED},
        {"across channels that lie last", ACROSS, 3, 0.75, miopenFloat, SHAPE(2, 8, 2, 3), CHANNELS_LAST,
         CHANNELS_LAST},
        {"the widest window", ACROSS, 4294967295u, 2, miopenFloat, SHAPE(1, 5, 1, 3), GAPPED, CHANNELS_LAST},
        {"across one channel", ACROSS, 3, 0.75, miopenFloat, SHAPE(2, 1, 4, 4), PACKED, PACKED},
        {"across channels of halves", ACROSS, 2, 0.75, miopenHalf, SHAPE(2, 5, 4, 4), PACKED, PACKED},
        {"within a channel", WITHIN, 3, 0.75, miopenFloat, SHAPE(2, 2, 5, 8), PACKED, PACKED},
        {"within a channel, even, with gaps", WITHIN, 4, 1.25, miopenFloat, SHAPE(2, 2, 5, 6), CHANNELS_LAST, GAPPED},
        {"within channels that lie last", WITHIN, 2, 0.75, miopenBFloat16, SHAPE(2, 16, 3, 4), CHANNELS_LAST,
         CHANNELS_LAST},
        {"a window of one", WITHIN, 1, 0.5, miopenFloat, SHAPE(1, 2, 1, 3), PACKED, PACKED},
        {"an empty batch", ACROSS, 5, 0.75, miopenFloat, SHAPE(0, 7, 4, 4), PACKED, PACKED},
    };
    EACH(Case, t, CASES) check_case(t);
}

// The reference compares every pair of elements, so the tensors are small.
static void random_problem(void) {
    Case t = {.mode = draw_flag("across", 2) ? ACROSS : WITHIN};
    t.n = (unsigned)draw("n", 1, 7), t.b = draw("quarters_in_b", 1, 6) / 4.0;
    t.type = draw_float_type(), t.shape = draw_shape(4, 4, 1500);
    t.x_as = draw_arrangement("x"), t.y_as = draw_arrangement_near("y", t.x_as);
    t.name = drawn();
    check_case(&t);
}

static void random_problems(void) { check_random_problems(2, random_problem); }

static void random_problems_with_special_values(void) { for_each_special(random_problems); }

static void forward_and_backward_with_special_values(void) { for_each_special(forward_and_backward); }

static double loss(const Case *t, const Tensor *x, const Tensor *dy) {
    const Expected *y = outputs(t, x, scales(t, x));
    double sum = 0;
    for (size_t i = 0; i < x->count; i++) sum += y[i].value * dy->values[i];
    return sum;
}

static void gradient_matches_finite_differences(void) {
    static const Case CASES[] = {
        {"across channels", ACROSS, 4, 0.75, miopenFloat, SHAPE(1, 7, 1, 3), PACKED, PACKED},
        {"within a channel", WITHIN, 2, 1.25, miopenFloat, SHAPE(1, 2, 4, 5), PACKED, PACKED},
    };
    EACH(Case, t, CASES) {
        test_case("%s", t->name);
        const Tensor *x = tensor_make_random(t->type, t->shape, PACKED),
                     *dy = tensor_make_random(t->type, t->shape, PACKED);
        Tensor *y = tensor_make(t->type, t->shape, PACKED), *scale = tensor_make(t->type, t->shape, PACKED);
        const Tensor *dx = tensor_make(t->type, t->shape, PACKED);
        CHECK_OK(forward(describe(t), 1, x, 0, y, scale));
        CHECK_OK(backward(describe(t), 1, y, dy, x, 0, dx, scale->mem));
        y->values = tensor_read(y), scale->values = tensor_read(scale);
        Expected *want = gradients(t, x, y, dy, scale);
        const double step = 0x1p-16;
        for (size_t i = 0; i < x->count; i++) {
            x->values[i] += step;
            const double above = loss(t, x, dy);
            x->values[i] -= 2 * step;
            // The bound grows by the forward pass's roundoffs in y and S, and by the difference's own error.
            want[i] = (Expected){(above - loss(t, x, dy)) / (2 * step), 3 * want[i].bound + 10 * step * step};
            x->values[i] += step;
        }
        CHECK_TENSOR(dx, want);
    }
}

static void descriptor_and_workspace(void) {
    const miopenLRNDescriptor_t lrn = describe(&(Case){.mode = ACROSS, .n = 5, .b = 0.1});
    miopenLRNMode_t mode;
    unsigned n;
    double a, b, k;
    CHECK_REFUSED(miopenSetLRNDescriptor(lrn, (miopenLRNMode_t)2, 1, 1, 1, 1), "mode");
    CHECK_REFUSED(miopenSetLRNDescriptor(lrn, WITHIN, 0, 1, 1, 1), "lrnN");
    CHECK_REFUSED(miopenGetLRNDescriptor(lrn, &mode, &n, &a, NULL, &k), "lrnBeta");
    CHECK_OK(miopenGetLRNDescriptor(lrn, &mode, &n, &a, &b, &k));
    CHECK(mode == ACROSS && n == 5 && a == A && b == 0.1 && k == K, "the descriptor changed");

    size_t bytes;
    const Tensor *gapped = tensor_make(miopenHalf, (Shape)SHAPE(2, 3, 4, 5), GAPPED);
    CHECK_OK(miopenLRNGetWorkSpaceSize(gapped->desc, &bytes));
    CHECK_EQUAL(bytes, 2 * gapped->strides[0] * 4);
    const Tensor *batch_last = tensor_make_strided(miopenFloat, gapped->shape, (int[]){1, 40, 10, 2});
    CHECK_OK(miopenLRNGetWorkSpaceSize(batch_last->desc, &bytes));
    CHECK_EQUAL(bytes, batch_last->buffer->bytes);
}

static void refusals(void) {
    use_known_sizes();
    const Case t = {"", ACROSS, 3, 0.75, miopenFloat, SHAPE(2, 3, 4, 5), PACKED, PACKED};
    const miopenLRNDescriptor_t lrn = describe(&t), no_k = describe(NULL);
    const Tensor *x = tensor_make_random(t.type, t.shape, PACKED), *y = tensor_make_random(t.type, t.shape, PACKED);
    const Tensor *small = tensor_make(t.type, (Shape)SHAPE(2, 3, 4, 4), PACKED),
                 *flat = tensor_make(t.type, (Shape)SHAPE(6), PACKED);
    CHECK_REFUSED(forward(no_k, 1, x, 0, y, NULL), "lrnDesc");
    CHECK_OK(miopenSetLRNDescriptor(no_k, ACROSS, 3, 1, 1, 0));
    CHECK_REFUSED(forward(no_k, 1, x, 0, y, NULL), "lrnDesc");
    CHECK_REFUSED(backward(no_k, 1, y, y, x, 0, x, y->mem), "lrnDesc");
    CHECK_REFUSED(forward(lrn, 1, flat, 0, flat, NULL), "xDesc");
    CHECK_REFUSED(forward(lrn, 1, x, 0, small, NULL), "yDesc");
    CHECK_REFUSED(forward(lrn, 1, x, 0, y, small), "workSpace");
    CHECK_REFUSED(forward(lrn, 1, x, 0, x, NULL), "y");
    CHECK_REFUSED(backward(lrn, 1, y, small, x, 0, x, y->mem), "dyDesc");
    CHECK_REFUSED(backward(lrn, 1, y, y, x, 0, x, NULL), "workSpace");
    CHECK_REFUSED(backward(lrn, 1, y, x, x, 0, x, y->mem), "dx");
    CHECK_UNCHANGED(x);
    CHECK_UNCHANGED(y);
}

// As MIOpen's own driver calls it.
static void half_scalars_of_1_and_0_give_the_plain_result(void) {
    const Case t = {"half scalars", miopenLRNCrossChannel, 3, 0.75, .shape = SHAPE(2, 5, 3, 4)};
    const Tensor *x = tensor_make_random(miopenHalf, t.shape, PACKED);
    const Tensor *y = tensor_make(miopenHalf, x->shape, PACKED);
    const uint16_t halves[] = {0x3c00, 0x7fff, 0, 0x7fff};  // what follows each would make a float NaN
    CHECK_OK(miopenLRNForward(handle, describe(&t), halves, x->desc, x->mem, halves + 2, y->desc, y->mem, false, NULL));
    CHECK_TENSOR(y, outputs(&t, x, scales(&t, x)));
}

TEST_MAIN(TEST(forward_and_backward), TEST(gradient_matches_finite_differences), TEST(descriptor_and_workspace),
          TEST(refusals), TEST(random_problems), TEST(random_problems_with_special_values),
          TEST(forward_and_backward_with_special_values), TEST(half_scalars_of_1_and_0_give_the_plain_result))
