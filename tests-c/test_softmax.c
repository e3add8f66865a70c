#include <float.h>

#include "groups.h"
#include "special.h"

typedef struct {
    const char *name;
    Shape shape;
    miopenDataType_t type;
    Arrangement arrangement;
    bool instance, output_differs, blends, in_place, also_log;
    double offset;          // of x
    Arrangement output_as;  // if it differs
} Case;

static const Case CASES[] = {
    {"rows of 1,000", SHAPE(5, 1000, 1, 1), miopenFloat, .also_log = true},
    {"rows of 10", SHAPE(70, 10, 1, 1), miopenFloat, .also_log = true},
    {"rows of 50,000, in slices", SHAPE(2, 50000, 1, 1), miopenFloat, .in_place = true, .also_log = true},
    {"rank 2", SHAPE(3, 36), miopenFloat, .blends = true},
    {"one channel", SHAPE(2, 1, 4, 6), miopenFloat, .also_log = true},
    {"channels of NCHW", SHAPE(2, 21, 6, 6), miopenFloat, .blends = true, .also_log = true},
    {"many channels of NCHW", SHAPE(1, 1100, 8, 16), miopenFloat, .in_place = true},
    {"channels of 7x7 planes", SHAPE(3, 9, 7, 7), miopenFloat, .in_place = true},
    {"channels last", SHAPE(2, 24, 3, 5), miopenFloat, CHANNELS_LAST, .blends = true},
    {"layouts that differ", SHAPE(2, 17, 3, 5), miopenFloat, CHANNELS_LAST, .output_differs = true},
    {"rows longer than their width", SHAPE(2, 5, 3, 19), miopenFloat, GAPPED, .blends = true},
    {"instances", SHAPE(3, 4, 5, 6), miopenFloat, .instance = true, .also_log = true},
    {"instances with gaps", SHAPE(2, 3, 4, 5), miopenFloat, GAPPED, .instance = true},
    {"inputs whose exponential overflows", SHAPE(3, 40, 1, 1), miopenFloat, .offset = 1000, .also_log = true},
    {"inputs whose exponential vanishes", SHAPE(3, 40, 1, 1), miopenFloat, .offset = -1000, .also_log = true},
    {"half rows", SHAPE(5, 1000, 1, 1), miopenHalf, .blends = true, .also_log = true},
    {"half channels", SHAPE(2, 21, 6, 6), miopenHalf, .in_place = true},
    {"bfloat16 rows of 10", SHAPE(9, 10, 1, 1), miopenBFloat16, .blends = true},
    {"bfloat16 channels", SHAPE(2, 21, 7, 7), miopenBFloat16, .blends = true},
};

// exp's own error, and what the rounding of its argument adds.
static double exp_error(double x) { return (6 + 3 * fabs(x)) * FLOAT_EPSILON; }

static Expected *forward_reference(const Tensor *x, Groups groups, bool logarithm) {
    Expected *want = expected_make(x);
    for (size_t g = 0; g < groups.count; g++) {
        double largest = -INFINITY, sum = 0, error = 0;
        EACH_MEMBER(i, groups, g) largest = fmax(largest, x->values[i]);
        EACH_MEMBER(i, groups, g) {
            const double shifted = x->values[i] - largest;
            sum += exp(shifted), error += shifted == -INFINITY ? 0 : exp(shifted) * exp_error(shifted);
        }
        // The sum is scaled by an exponential whenever the largest value rises, a few times for each term.
        error = 4 * error / sum + sum_error(groups.size);
        EACH_MEMBER(i, groups, g) {
            const double shifted = x->values[i] - largest, y = exp(shifted) / sum;
            if (logarithm) want[i] = (Expected){shifted - log(sum), error + 6 * FLOAT_EPSILON * (log(sum) - shifted)};
            else want[i] = (Expected){y, y == 0 ? 0 : y * (error + exp_error(shifted)) + FLT_MIN};
        }
    }
    return want;
}

static Expected *backward_reference(const Tensor *y, const Tensor *dy, Groups groups, bool logarithm) {
    Expected *want = expected_make(y);
    for (size_t g = 0; g < groups.count; g++) {
        double sum = 0, error = 0;
        EACH_MEMBER(i, groups, g) {
            const double term = logarithm ? dy->values[i] : dy->values[i] * y->values[i];
            sum += term, error += fabs(term) * sum_error(groups.size);
        }
        EACH_MEMBER(i, groups, g) {
            const double p = logarithm ? exp(y->values[i]) : y->values[i];
            const double value = logarithm ? dy->values[i] - p * sum : p * (dy->values[i] - sum);
            const double from_exp = logarithm && p > 0 ? fabs(sum) * exp_error(y->values[i]) : 0;
            want[i] = (Expected){value, p * (error + from_exp) + 2 * FLOAT_EPSILON * fabs(value)};
        }
    }
    return want;
}

static Tensor *output(const Case *c) {
    Tensor *tensor = tensor_make(c->type, c->shape, c->output_differs ? c->output_as : c->arrangement);
    return c->blends ? tensor_random(tensor, -1, 1) : tensor;
}

static void check_case(const Case *c, miopenSoftmaxAlgorithm_t algorithm) {
    test_case("%s, algorithm %d", c->name, algorithm);
    const miopenSoftmaxMode_t mode = c->instance ? MIOPEN_SOFTMAX_MODE_INSTANCE : MIOPEN_SOFTMAX_MODE_CHANNEL;
    const bool logarithm = algorithm == MIOPEN_SOFTMAX_LOG;
    const float alpha = c->blends ? 0.5f : 1, beta = c->blends ? 2 : 0;
    Tensor *x = tensor_random(tensor_make(c->type, c->shape, c->arrangement), c->offset - 4, c->offset + 4);
    with_special(x);
    const Tensor *y = c->in_place ? x : output(c);
    const Groups groups = groups_make(x, c->instance ? ~1u : 2);
    Expected *want = forward_reference(x, groups, logarithm);
    Tensor *plain_y = tensor_make(c->type, c->shape, c->arrangement);
    for (size_t i = 0; i < x->count; i++) plain_y->values[i] = want[i].value;
    CHECK_OK(miopenSoftmaxForward_V2(handle, &alpha, x->desc, x->mem, &beta, y->desc, y->mem, algorithm, mode));
    CHECK_TENSOR(y, expected_blend(want, y, alpha, beta));

    y = tensor_upload(plain_y);
    const Tensor *dy = sometimes_special(tensor_random(output(c), -1, 2)), *dx = c->in_place ? dy : output(c);
    CHECK_OK(miopenSoftmaxBackward_V2(handle, &alpha, y->desc, y->mem, dy->desc, dy->mem, &beta, dx->desc, dx->mem,
                                      algorithm, mode));
    CHECK_TENSOR(dx, expected_blend(backward_reference(y, dy, groups, logarithm), dx, alpha, beta));
}

static void both_directions_match_the_reference(void) {
    EACH(Case, c, CASES) {
        check_case(c, MIOPEN_SOFTMAX_ACCURATE);
        if (!c->also_log) continue;
        check_case(c, MIOPEN_SOFTMAX_FAST);
        check_case(c, MIOPEN_SOFTMAX_LOG);
    }
}

static void random_problem(void) {
    Case c = {.type = draw_float_type(), .output_differs = true};
    c.shape = draw_shape(2, 5, 100000);
    c.arrangement = draw_arrangement("x"), c.output_as = draw_arrangement_near("y", c.arrangement);
    c.instance = draw_flag("instance", 3), c.blends = draw_flag("blends", 2), c.in_place = draw_flag("in_place", 3);
    const int algorithm = draw("algorithm", MIOPEN_SOFTMAX_FAST, MIOPEN_SOFTMAX_LOG);
    c.name = drawn();
    check_case(&c, (miopenSoftmaxAlgorithm_t)algorithm);
}

static void random_problems(void) { check_random_problems(2, random_problem); }

static void random_problems_with_special_values(void) { for_each_special(random_problems); }

static void both_directions_with_special_values(void) { for_each_special(both_directions_match_the_reference); }

static void the_short_calls_are_accurate_over_channels(void) {
    const Shape shape = SHAPE(2, 5, 4, 4);
    const Tensor *x = tensor_random(tensor_make(miopenFloat, shape, PACKED), 0, 1);
    const Tensor *dy = tensor_random(tensor_make(miopenFloat, shape, PACKED), -1, 1);
    const Tensor *result = tensor_make(miopenFloat, shape, PACKED);
    CHECK_OK(miopenSoftmaxForward(handle, &ONE, x->desc, x->mem, &ZERO, result->desc, result->mem));
    CHECK_TENSOR(result, forward_reference(x, groups_make(x, 2), false));
    CHECK_OK(miopenSoftmaxBackward(handle, &ONE, x->desc, x->mem, dy->desc, dy->mem, &ZERO, result->desc, result->mem));
    CHECK_TENSOR(result, backward_reference(x, dy, groups_make(x, 2), false));
}

static void a_masked_input_gives_zero_and_nan_spoils_only_its_row(void) {
    enum { WIDTH = 100 };
    const Shape shape = SHAPE(5, WIDTH, 1, 1);
    Tensor *x = tensor_random(tensor_make(miopenFloat, shape, PACKED), -2, 2);
    for (int i = 0; i < WIDTH; i++) x->values[WIDTH + i] = -INFINITY, x->values[i] = i < 90 ? -INFINITY : x->values[i];
    x->values[2 * WIDTH + 37] = NAN;
    x->values[3 * WIDTH + 5] = INFINITY;
    tensor_upload(x);
    for (miopenSoftmaxAlgorithm_t algorithm = MIOPEN_SOFTMAX_ACCURATE; algorithm <= MIOPEN_SOFTMAX_LOG; algorithm++) {
        const Tensor *y = tensor_fill(tensor_make(miopenFloat, shape, PACKED), 7);
        CHECK_OK(miopenSoftmaxForward_V2(handle, &ONE, x->desc, x->mem, &ZERO, y->desc, y->mem, algorithm,
                                         MIOPEN_SOFTMAX_MODE_CHANNEL));
        CHECK_TENSOR(y, forward_reference(x, groups_make(x, 2), algorithm == MIOPEN_SOFTMAX_LOG));
    }
}

static void small_results_keep_their_relative_accuracy(void) {
    const Shape shape = SHAPE(4, 1000, 1, 1);
    const Tensor *x = tensor_random(tensor_make(miopenFloat, shape, PACKED), -120, 0);
    const Tensor *y = tensor_make(miopenFloat, shape, PACKED);
    CHECK_OK(miopenSoftmaxForward(handle, &ONE, x->desc, x->mem, &ZERO, y->desc, y->mem));
    CHECK_TENSOR(y, forward_reference(x, groups_make(x, 2), false));
}

static void empty_tensors_are_accepted(void) {
    const Case empty[] = {{"a batch of 0", SHAPE(0, 3, 2, 2), .type = miopenFloat},
                          {"no channels", SHAPE(2, 0, 2, 2), .type = miopenFloat}};
    EACH(Case, c, empty) check_case(c, MIOPEN_SOFTMAX_ACCURATE);
}

static void refuses_bad_arguments(void) {
    use_known_sizes();
    const Shape shape = SHAPE(2, 3, 4, 5);
    const Tensor *x = tensor_fill(tensor_make(miopenFloat, shape, PACKED), 1);
    const Tensor *y = tensor_make(miopenFloat, shape, PACKED), *half = tensor_make(miopenHalf, shape, PACKED);
    const Tensor *integers = tensor_make(miopenInt32, shape, PACKED);
    const Tensor *turned = tensor_make(miopenFloat, (Shape)SHAPE(3, 2, 4, 5), PACKED);
    const Tensor *line = tensor_make(miopenFloat, (Shape)SHAPE(6), PACKED);
    const miopenTensorDescriptor_t desc = x->desc;
    CHECK_REFUSED(miopenSoftmaxForward(NULL, &ONE, desc, x->mem, &ZERO, desc, y->mem), "handle");
    CHECK_REFUSED(miopenSoftmaxForward(handle, NULL, desc, x->mem, &ZERO, desc, y->mem), "alpha");
    CHECK_REFUSED(miopenSoftmaxForward(handle, &ONE, desc, NULL, &ZERO, desc, y->mem), "x");
    CHECK_REFUSED(miopenSoftmaxForward(handle, &ONE, desc, x->mem, &ZERO, desc, half->mem), "y");
    CHECK_REFUSED(miopenSoftmaxForward(handle, &ONE, desc, x->mem, &ZERO, half->desc, y->mem), "yDesc");
    CHECK_REFUSED(miopenSoftmaxForward(handle, &ONE, desc, x->mem, &ZERO, turned->desc, y->mem), "yDesc");
    CHECK_REFUSED(miopenSoftmaxForward(handle, &ONE, integers->desc, x->mem, &ZERO, integers->desc, y->mem), "xDesc");
    CHECK_REFUSED(miopenSoftmaxForward(handle, &ONE, line->desc, x->mem, &ZERO, line->desc, y->mem), "xDesc");
    CHECK_REFUSED(miopenSoftmaxForward_V2(handle, &ONE, desc, x->mem, &ZERO, desc, y->mem, 3, 0), "algorithm");
    CHECK_REFUSED(miopenSoftmaxForward_V2(handle, &ONE, desc, x->mem, &ZERO, desc, y->mem, 0, 2), "mode");
    CHECK_REFUSED(miopenSoftmaxBackward(handle, &ONE, desc, x->mem, desc, NULL, &ZERO, desc, y->mem), "dy");
    CHECK_REFUSED(miopenSoftmaxBackward(handle, &ONE, desc, x->mem, turned->desc, x->mem, &ZERO, desc, y->mem),
                  "dyDesc");
    CHECK_REFUSED(miopenSoftmaxBackward_V2(handle, &ONE, desc, x->mem, desc, x->mem, &ZERO, NULL, y->mem, 0, 0),
                  "dxDesc");
    CHECK_UNCHANGED(y);
    CHECK_UNCHANGED(half);
}

TEST_MAIN(TEST(both_directions_match_the_reference), TEST(the_short_calls_are_accurate_over_channels),
          TEST(a_masked_input_gives_zero_and_nan_spoils_only_its_row), TEST(empty_tensors_are_accepted),
          TEST(small_results_keep_their_relative_accuracy), TEST(refuses_bad_arguments), TEST(random_problems),
          TEST(random_problems_with_special_values), TEST(both_directions_with_special_values))
