// Split TF32 is the default for float32 on tensor cores, so it must be as accurate as the plain loop.
// With no NVIDIA platform, plain OpenCL C stands in for the instructions.
#include "convolution.h"

enum { PLAIN_LOOP = 2, SPLIT_TF32 = 5, LEAST_BF16_DEPTH = 1024 };

static bool has_nvidia;

static double relative_error(const Conv *conv, const Expected *reference, uint64_t id) {
    // With no workspace neither splits its depth, which would shorten its sums.
    CHECK_OK(conv_immediate(conv, id, NULL));
    const double *got = tensor_read(conv->out);
    double error = 0, norm = 0;
    for (size_t i = 0; i < conv->out->count; i++) {
        error += pow(got[i] - reference[i].value, 2);
        norm += pow(reference[i].value, 2);
    }
    return sqrt(error / norm);
}

// Terms of one sign are the split's worst case, since the tensor cores cut sums short; terms of both signs are the
// plain loop's. The solver takes no sum shallower than the first of these depths.
static void split_tf32_is_as_accurate_as_the_plain_loop(void) {
    static const int DEPTHS[] = {64, 128, 512, 1536, 4096};
    EACH(int, depth, DEPTHS) {
        const ConvShape shape = CONV("1x1", 1, *depth, 64, {8, 8}, {1, 1});
        const Conv *conv = conv_make(&shape, (ConvFormat)FORMAT(miopenFloat, PACKED), FORWARD, RANDOM_REALS);
        double worst_plain = 0, worst_split = 0;
        for (int low = -1; low <= 0; low++) {
            tensor_random(conv->x, low, 1);
            tensor_random(conv->w, low, 1);
            const Expected *reference = conv_reference(conv);
            const double plain = relative_error(conv, reference, PLAIN_LOOP);
            const double split = relative_error(conv, reference, SPLIT_TF32);
            printf("depth %4d, values from %2d: plain %.2e, split %.2e\n", *depth, low, plain, split);
            CHECK(isfinite(plain + split), "depth %d: a result is not finite", *depth);
            worst_plain = fmax(worst_plain, plain);
            worst_split = fmax(worst_split, split);
        }
        // The emulation rounds after each of three times as many additions.
        CHECK(worst_split <= worst_plain * (has_nvidia ? 1 : sqrt(3)), "depth %d: the split is less accurate", *depth);
    }
}

// The low part of such a value is subnormal, where TF32 has few digits.
static void tiny_and_huge_values_keep_their_digits(void) {
    static const int EXPONENTS[][2] = {{-120, 60}, {-126, 100}, {-135, 90}, {90, -135}, {-70, -70}, {120, -30}};
    static const int DEPTHS[] = {64, LEAST_BF16_DEPTH};
    EACH(int, depth, DEPTHS)
        for (size_t i = 0; i < COUNT(EXPONENTS); i++) {
            const ConvShape shape = CONV("1x1", 1, *depth, 64, {8, 8}, {1, 1});
            const Conv *conv = conv_make(&shape, (ConvFormat)FORMAT(miopenFloat, PACKED), FORWARD, RANDOM_REALS);
            test_case("depth %d, x near 2^%d, w near 2^%d", *depth, EXPONENTS[i][0], EXPONENTS[i][1]);
            tensor_random(conv->x, 0, ldexp(1, EXPONENTS[i][0]));
            tensor_random(conv->w, 0, ldexp(1, EXPONENTS[i][1]));
            CHECK_OK(conv_immediate(conv, SPLIT_TF32, NULL));
            CHECK_TENSOR(conv->y, conv_own_terms(conv));
        }
}

// From this depth on the small terms are in bfloat16. Their errors do not cancel where all terms are equal, and are
// largest where the factors lie just short of halfway between two TF32 numbers, and between two of bfloat16.
static void the_worst_factors_keep_the_bound(void) {
    const ConvShape shape = CONV("1x1", 1, LEAST_BF16_DEPTH, 64, {8, 8}, {1, 1});
    const Conv *conv = conv_make(&shape, (ConvFormat)FORMAT(miopenFloat, PACKED), FORWARD, RANDOM_REALS);
    const double worst = 1 + 0x1p-8 + 0x1p-11 - 0x1p-20 - 0x1p-22;
    tensor_random(conv->x, worst, worst);
    tensor_random(conv->w, worst, worst);
    CHECK_OK(conv_immediate(conv, SPLIT_TF32, NULL));
    CHECK_TENSOR(conv->y, conv_own_terms(conv));
}

int main(int argc, char **argv) {
    has_nvidia = use_tensor_cores();
    static const Test tests[] = {TEST(split_tf32_is_as_accurate_as_the_plain_loop),
                                 TEST(tiny_and_huge_values_keep_their_digits), TEST(the_worst_factors_keep_the_bound)};
    return run_tests(argc, argv, tests, COUNT(tests));
}
