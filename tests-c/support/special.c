#include "special.h"

const char *special_name(Special kind) {
    static const char *const NAMES[] = {"outliers", "zeros", "infinities", "NaNs"};
    return NAMES[kind];
}

static size_t random_index(const Tensor *tensor) { return (size_t)random_uniform(0, (double)tensor->count); }
static double random_sign(void) { return random_int(0, 1) ? 1 : -1; }

static void add_zeros(Tensor *tensor) {
    const bool is_sparse = random_int(0, 2) == 0;
    for (size_t i = 0; is_sparse && i < tensor->count; i++)
        if (random_int(0, 63)) tensor->values[i] = 0;
    for (int run = random_int(1, 4); run > 0; run--) {
        const size_t first = random_index(tensor), end = first + 1 + random_index(tensor) / 4;
        for (size_t i = first; i < end && i < tensor->count; i++) tensor->values[i] = 0;
    }
}

Tensor *tensor_add_special(Tensor *tensor, Special kind) {
    if (tensor->count == 0) return tensor;
    if (kind == ZEROS) add_zeros(tensor);
    for (int left = kind == ZEROS ? 0 : random_int(1, 3); left > 0; left--) {
        const double outlier = ldexp(random_uniform(1, 2), random_int(8, tensor->type == miopenHalf ? 12 : 30));
        tensor->values[random_index(tensor)] =
            kind == NANS ? NAN : random_sign() * (kind == OUTLIERS ? outlier : INFINITY);
    }
    return tensor_upload(tensor);
}

static Special current_kind = SPECIAL_KINDS;

void for_each_special(void (*test)(void)) {
    EACH_SPECIAL(kind) {
        const void *scope = test_scope();
        printf("with %s:\n", special_name(current_kind = kind));
        test();
        end_test_scope(scope);
    }
    current_kind = SPECIAL_KINDS;
}

Tensor *with_special(Tensor *tensor) {
    return current_kind == SPECIAL_KINDS ? tensor : tensor_add_special(tensor, current_kind);
}

Tensor *sometimes_special(Tensor *tensor) {
    return current_kind != SPECIAL_KINDS && random_int(0, 1) ? with_special(tensor) : tensor;
}

Expected *expected_inf_or_nan(Expected *want, const Tensor *output) {
    const double *got = tensor_read(output);
    for (size_t i = 0; i < output->count; i++)
        if (isinf(want[i].value) && isnan(got[i])) want[i].value = NAN;
    return want;
}
