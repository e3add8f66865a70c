// MIOPEN_ALLOW_TF32 trades digits for speed: a float32 convolution may round its inputs to TF32, and no further.
#include "child.h"
#include "convolution.h"

enum { TF32_ID = 8, ROUNDED_TF32_ID = 12 };

static const ConvShape SHAPES[] = {
    CONV("3x3", 4, 32, 40, {9, 8}, {3, 3}, {1, 1}),
    CONV("enough pixels to round the weights beforehand", 4, 72, 136, {12, 12}, {1, 1}),
    CONV("strided, in groups", 3, 24, 40, {9, 16}, {3, 3}, {1, 1}, {2, 2}, .groups = 2),
};
static const ConvFormat FLOAT_NCHW = FORMAT(miopenFloat, PACKED);

static bool lists(const Conv *conv, uint64_t id) {
    miopenConvSolution_t solutions[MOST_SOLUTIONS];
    size_t count = 0;
    CHECK_OK(conv_solutions(conv, MOST_SOLUTIONS, &count, solutions));
    while (count > 0 && solutions[count - 1].solution_id != id) count--;
    return count > 0;
}

// TF32 has half's 11 digits. The factor keeps these numbers clear of half's subnormal range.
static void round_on_the_host(Tensor *tensor) {
    for (size_t i = 0; i < tensor->count; i++)
        tensor->values[i] = type_round(miopenHalf, tensor->values[i] * 0x1p14) * 0x1p-14;
}

// Kernels and TMA need not break a tie alike.
static void avoid_ties(Tensor *tensor) {
    for (size_t i = 0; i < tensor->count; i++) {
        const double scaled = tensor->values[i] * 0x1p14;
        if (type_round(miopenHalf, scaled * (1 + 0x1p-30)) != type_round(miopenHalf, scaled * (1 - 0x1p-30)))
            tensor->values[i] = nextafterf((float)tensor->values[i], 0);
    }
    tensor_upload(tensor);
}

static void check_rounding(const Conv *conv, uint64_t id) {
    if (!CHECK(lists(conv, id), "%s is not listed", solver_name(id))) return;
    avoid_ties(conv->a);
    avoid_ties(conv->b);
    CHECK_OK(conv_immediate(conv, id, conv_workspace(conv)));
    round_on_the_host(conv->a);
    round_on_the_host(conv->b);
    // This bound rejects inputs that were not rounded, as the_bound_rejects_near_misses shows.
    CHECK_TENSOR(conv->out, conv_own_terms(conv));
}

static void allowed(void) {
    EACH(ConvShape, shape, SHAPES)
        EACH_DIRECTION(direction) {
            check_rounding(conv_make(shape, FLOAT_NCHW, direction, RANDOM_REALS), TF32_ID);
            const ConvFormat format = FORMAT(miopenFloat, shape == SHAPES ? CHANNELS_LAST : PACKED);
            check_rounding(conv_make(shape, format, direction, RANDOM_REALS), ROUNDED_TF32_ID);
        }
}

static void allowed_with_inf_and_nan(void) {
    const Conv *conv = conv_make(&SHAPES[0], FLOAT_NCHW, FORWARD, SMALL_INTEGERS);
    conv->x->values[0] = INFINITY, conv->x->values[conv->x->count - 1] = NAN;
    tensor_upload(conv->x);
    static const uint64_t IDS[] = {TF32_ID, ROUNDED_TF32_ID};
    EACH(uint64_t, id, IDS) {
        CHECK_OK(conv_immediate(conv, *id, conv_workspace(conv)));
        CHECK_TENSOR(conv->y, conv_expected(conv, conv_reference(conv), SMALL_INTEGERS, *id));
    }
}

static void forbidden(void) {
    const Conv *conv = conv_make(&SHAPES[0], FLOAT_NCHW, FORWARD, RANDOM_REALS);
    CHECK(!lists(conv, TF32_ID) && !lists(conv, ROUNDED_TF32_ID), "the solver is listed");
    CHECK_OK(conv_run(conv, miopenConvolutionAlgoImplicitGEMM, 1, 0, conv_workspace(conv)));
    CHECK_TENSOR(conv->y, conv_reference(conv));
}

static void the_setting_rounds_the_inputs(void) { CHECK_PASSED(RUN_CHILD("allowed", "MIOPEN_ALLOW_TF32=1")); }

static void it_is_off_by_default(void) {
    CHECK_PASSED(RUN_CHILD("forbidden", "MIOPEN_ALLOW_TF32"));
    CHECK_PASSED(RUN_CHILD("forbidden", "MIOPEN_ALLOW_TF32=0"));
}

int main(int argc, char **argv) {
    static const Test children[] = {TEST(allowed), TEST(allowed_with_inf_and_nan), TEST(forbidden)};
    static const Test tests[] = {TEST(the_setting_rounds_the_inputs), TEST(it_is_off_by_default)};
    if (argc > 2 && !strcmp(argv[1], "--child")) return run_tests(2, argv + 1, children, COUNT(children));
    use_tensor_cores();
    return run_tests(argc, argv, tests, COUNT(tests));
}
