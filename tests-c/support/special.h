// Special values for the property tests: what ordinary random data never holds.
#pragma once

#include "draw.h"

typedef enum {
    OUTLIERS,    // a few values are 2^8 to 2^30 times the rest, as far as the type's range allows
    ZEROS,       // runs of zeros, or zeros with a few values among them
    INFINITIES,  // a few of each sign
    NANS,        // a few
    SPECIAL_KINDS,
} Special;
#define EACH_SPECIAL(kind) for (Special kind = OUTLIERS; kind < SPECIAL_KINDS; kind++)

const char *special_name(Special kind);
// Replaces some of the tensor's values, at least one unless it is empty, and uploads it.
Tensor *tensor_add_special(Tensor *tensor, Special kind);

// Runs a test once for each kind. Its problems stay the same, so they need no further builds.
void for_each_special(void (*test)(void));
// Under for_each_special these add values of the current kind: always, or half the time. Elsewhere they do nothing.
Tensor *with_special(Tensor *tensor);
Tensor *sometimes_special(Tensor *tensor);

// Defines two tests that draw so many of name##_problem: on ordinary values, and on special ones.
#define RANDOM_TESTS(name, count)                                            \
    static void name(void) { check_random_problems(count, name##_problem); } \
    static void name##_with_special_values(void) { for_each_special(name); }
#define BOTH(name) TEST(name), TEST(name##_with_special_values)

// For results whose arithmetic may meet Inf - Inf or 0 * Inf, depending on its order: where `want` is infinite, the
// output may also be NaN.
Expected *expected_inf_or_nan(Expected *want, const Tensor *output);
