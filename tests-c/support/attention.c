#include "attention.h"

#include <float.h>

#include "groups.h"

#define LENGTH(tensor, axis) ((size_t)(tensor)->shape.lengths[axis])

static size_t rows_of(const Tensor *q) { return LENGTH(q, 0) * LENGTH(q, 1) * LENGTH(q, 2); }

// The first row of k and v that a row of q meets.
static size_t first_key(const Attention *a, size_t row) {
    return row / LENGTH(a->q, 2) / (LENGTH(a->q, 1) / LENGTH(a->k, 1)) * LENGTH(a->k, 2);
}

static Expected dot(const double *x, const double *y, size_t count) {
    Expected sum = {0, 0};
    for (size_t i = 0; i < count; i++) sum.value += x[i] * y[i], sum.bound += fabs(x[i] * y[i]);
    return (Expected){sum.value, sum.bound * sum_error(count)};
}

static double bias_at(const Attention *a, size_t row, size_t key) {
    const long queries = a->q->shape.lengths[2], query = (long)row % queries;
    const long diagonal = a->mask == miopenExtAttentionCausal ? 0 : a->k->shape.lengths[2] - queries;
    if (a->mask != miopenExtAttentionFull && (long)key > query + diagonal) return -INFINITY;
    const size_t head = row / (size_t)queries,
                 at[] = {head / LENGTH(a->q, 1), head % LENGTH(a->q, 1), (size_t)query, key};
    size_t index = 0;
    for (int axis = 0; a->bias && axis < 4; axis++)
        index = index * LENGTH(a->bias, axis) + at[axis] % LENGTH(a->bias, axis);
    return a->bias ? a->bias->values[index] : 0;
}

// log(sum(exp(score + side * bound)))
static double log_sum(const Expected *scores, size_t count, double side, double *greatest) {
    double sum = 0;
    *greatest = -INFINITY;
    for (size_t j = 0; j < count; j++) *greatest = fmax(*greatest, scores[j].value + side * scores[j].bound);
    for (size_t j = 0; j < count; j++)
        if (scores[j].value != -INFINITY) sum += exp(scores[j].value + side * scores[j].bound - *greatest);
    return log(sum);
}

// Matrix units round each weight, and each dS, to the data's type.
static Expected rounded(Expected x, miopenDataType_t type) {
    const double unit = type == miopenHalf ? 0x1p-11 : type == miopenBFloat16 ? 0x1p-8 : 0;
    x.bound += unit * (fabs(x.value) + x.bound) + (type == miopenHalf ? 0x1p-25 : FLT_MIN);
    return (Expected){x.value, type == miopenHalf && fabs(x.value) + x.bound > 65504 ? INFINITY : x.bound};
}

// Adds weight times a row to a sum of so many terms. A weight of exactly 0 may or may not meet an Inf.
static void add_row(Expected *sums, Expected weight, const double *row, size_t size, size_t terms) {
    const double error = weight.bound + fabs(weight.value) * sum_error(terms);
    for (size_t d = 0; d < size; d++) {
        if (weight.value != 0 || isfinite(row[d])) sums[d].value += weight.value * row[d];
        sums[d].bound += error * fabs(row[d]);
    }
}

Attended attention_forward(const Attention *a) {
    const size_t rows = rows_of(a->q), keys = LENGTH(a->k, 2), size = LENGTH(a->q, 3), width = LENGTH(a->v, 3);
    const Attended result = {test_alloc(rows * width, sizeof(Expected)), test_alloc(rows, sizeof(Expected)),
                             test_alloc(rows, sizeof(Expected)), test_alloc(rows * keys, sizeof(Expected))};
    Expected *scores = test_alloc(keys, sizeof(Expected));
    for (size_t row = 0; row < rows; row++) {
        const size_t first = first_key(a, row);
        for (size_t j = 0; j < keys; j++) {
            const Expected product = dot(a->q->values + row * size, a->k->values + (first + j) * size, size);
            const double bias = bias_at(a, row, j), score = bias == -INFINITY ? bias : a->scale * product.value + bias;
            scores[j] = (Expected){
                score, isfinite(score) ? fabs(a->scale) * product.bound + 2 * FLOAT_EPSILON * fabs(score) : 0};
        }
        double greatest, low, high;
        const double sum = log_sum(scores, keys, 0, &greatest);
        const double low_sum = log_sum(scores, keys, -1, &low), high_sum = log_sum(scores, keys, 1, &high);
        // The exponential, and the rescaling of the sum whenever the greatest score rises.
        const double common = sum_error(keys) + (12 + 6 * log(keys + 1.0)) * FLOAT_EPSILON;
        result.greatest[row] = (Expected){greatest, high - low};
        result.inverse_sum[row] =
            greatest == -INFINITY && !isnan(sum)
                ? (Expected){0, 0}
                : (Expected){exp(-sum), exp(-sum) * (expm1(2 * (high + high_sum - low - low_sum)) + common)};
        for (size_t j = 0; j < keys; j++) {
            Expected *weight = result.weights + row * keys + j;
            const double shifted = scores[j].value - greatest,
                         p = scores[j].value == -INFINITY ? 0 : exp(shifted - sum);
            const double most = fmin(1, exp(scores[j].value + scores[j].bound - low - low_sum));
            const double least = exp(scores[j].value - scores[j].bound - high - high_sum);
            *weight =
                (Expected){p, fmax(most - p, p - least) + most * (common + 3 * fmin(-shifted, 88) * FLOAT_EPSILON)};
            // Where Inf in the data makes a score -Inf, the pair may count as hidden or not.
            if (scores[j].value == -INFINITY)
                *weight = (Expected){bias_at(a, row, j) == -INFINITY ? -1 : 0, isnan(sum) ? INFINITY : 0};
            if (weight->value == -1) continue;
            const double keep = a->kept ? a->kept[row * keys + j] : 1;
            add_row(result.o + row * width, rounded((Expected){weight->value * keep, weight->bound * keep}, a->q->type),
                    a->v->values + (first + j) * width, width, keys);
        }
    }
    return result;
}

Expected attention_backward(const Attention *a, Attended forward, const double *o, const Tensor *d_o,
                            Expected *want[3]) {
    const size_t rows = rows_of(a->q), keys = LENGTH(a->k, 2), size = LENGTH(a->q, 3), width = LENGTH(a->v, 3);
    want[0] = expected_make(a->q), want[1] = expected_make(a->k), want[2] = expected_make(a->v);
    Expected peak = {0, 0};
    for (size_t row = 0; row < rows; row++) {
        const size_t first = first_key(a, row), queries = LENGTH(a->q, 2) * LENGTH(a->q, 1) / LENGTH(a->k, 1);
        const double *gradient = d_o->values + row * width;
        const Expected delta = dot(gradient, o + row * width, width);
        for (size_t j = 0; j < keys; j++) {
            const Expected p = forward.weights[row * keys + j];
            if (p.value == -1) continue;
            const Expected dp = dot(gradient, a->v->values + (first + j) * width, width);
            const double keep = a->kept ? a->kept[row * keys + j] : 1, difference = dp.value * keep - delta.value;
            const bool is_moot = p.value == 0 && !isfinite(difference);
            Expected ds = {is_moot ? 0 : p.value * difference,
                           is_moot
                               ? INFINITY
                               : p.bound * fabs(difference) + (p.value + p.bound) * (dp.bound * keep + delta.bound)};
            ds = rounded(ds, a->q->type);
            // A weight below FLT_MIN may be 0.
            ds = (Expected){a->scale * ds.value, fabs(a->scale) * (ds.bound + FLT_MIN * fabs(difference))};
            peak = (Expected){fmax(peak.value, fabs(ds.value)),
                              fmax(peak.bound, ds.bound + 4 * FLOAT_EPSILON * fabs(ds.value))};
            add_row(want[0] + row * size, ds, a->k->values + (first + j) * size, size, keys);
            add_row(want[1] + (first + j) * size, ds, a->q->values + row * size, size, queries);
            add_row(want[2] + (first + j) * width, rounded((Expected){p.value * keep, p.bound * keep}, a->q->type),
                    gradient, width, queries);
        }
    }
    return peak;
}
