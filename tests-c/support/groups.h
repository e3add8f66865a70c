// For the references of operations that reduce: which elements of a tensor belong to each result.
#pragma once

#include "tensor.h"

typedef struct {
    Shape shape;  // of the results: the tensor's, with 1 along each reduced axis
    size_t count, size;
    size_t *members;
} Groups;

// Bit a of `reduced_axes` is set if axis a is reduced.
Groups groups_make(const Tensor *tensor, unsigned reduced_axes);

// `i` runs through the indices into `values` of one group's elements, in row-major order.
#define EACH_MEMBER(i, groups, group)                                                                          \
    for (size_t i, i##_position = 0;                                                                           \
         i##_position < (groups).size && (i = (groups).members[(group) * (groups).size + i##_position], true); \
         i##_position++)

// How far a float sum of this many terms may stray, as a part of the sum of their magnitudes. Each addition's error
// is at most FLOAT_EPSILON of that, the errors add up like a random walk, and making a term takes a few roundings.
double sum_error(size_t terms);

// The mean and the biased variance of one group. Their errors go with the spread of the values, not with their size.
typedef struct {
    Expected mean, variance;
} Moments;
Moments group_moments(const Tensor *tensor, Groups groups, size_t group);
