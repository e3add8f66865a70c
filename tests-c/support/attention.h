// Attention in float64, with bounds.
#pragma once

#include "arithmetic.h"

typedef struct {
    const Tensor *q, *k, *v, *bias;
    miopenExtAttentionMask_t mask;
    double scale;
    const double *kept;  // null, or each pair's factor from dropout
} Attention;

typedef struct {
    Expected *o, *greatest, *inverse_sum;
    Expected *weights;  // batch x heads x queries x keys; -1 where a key is hidden
} Attended;

Attended attention_forward(const Attention *a);
// Gives dq, dk, dv, and the greatest |dS|.
Expected attention_backward(const Attention *a, Attended forward, const double *o, const Tensor *d_o,
                            Expected *want[3]);
