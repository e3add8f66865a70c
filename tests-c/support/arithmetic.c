#include "arithmetic.h"

#include <float.h>

#include "groups.h"

// A device may flush subnormal numbers.
static Expected rounded(double value, double bound, double roundoffs) {
    return (Expected){value, bound + roundoffs * FLOAT_EPSILON * (fabs(value) + bound) + (value ? FLT_MIN : 0)};
}

Expected exactly(double value) { return (Expected){value, 0}; }
Expected plus(Expected a, Expected b) { return rounded(a.value + b.value, a.bound + b.bound, 1); }
Expected minus(Expected a, Expected b) { return rounded(a.value - b.value, a.bound + b.bound, 1); }

Expected times(Expected a, Expected b) {
    return rounded(a.value * b.value, fabs(a.value) * b.bound + (fabs(b.value) + b.bound) * a.bound, 1);
}

// OpenCL allows a division 2.5 ulps.
Expected over(Expected a, Expected b) {
    const double value = a.value / b.value;
    return rounded(value, (a.bound + fabs(value) * b.bound) / fmax(fabs(b.value) - b.bound, 0), 5);
}

Expected through(double (*function)(double), Expected a, double roundoffs) {
    const double value = function(a.value);
    return rounded(value, fmax(fabs(function(a.value + a.bound) - value), fabs(function(a.value - a.bound) - value)),
                   roundoffs);
}

void accumulate(Expected *sum, Expected term, size_t terms) {
    sum->value += term.value, sum->bound += term.bound + sum_error(terms) * fabs(term.value);
}

Expected *expected_loosely(Expected *want, const Tensor *output) {
    const double *got = tensor_read(output);
    for (size_t i = 0; i < output->count; i++)
        if (isfinite(want[i].value) ? !isfinite(want[i].bound) : !isfinite(got[i])) want[i] = exactly(got[i]);
    return want;
}

miopenTensorDescriptor_t tensor_desc(const Tensor *tensor) { return tensor ? tensor->desc : NULL; }
Memory tensor_mem(const Tensor *tensor) { return tensor ? tensor->mem : NULL; }
