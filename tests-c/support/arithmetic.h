// Float arithmetic on Expected: each result's bound holds what its operands bring, and its own rounding.
#pragma once

#include "tensor.h"

Expected exactly(double value);
Expected plus(Expected a, Expected b);
Expected minus(Expected a, Expected b);
Expected times(Expected a, Expected b);
Expected over(Expected a, Expected b);
// A function that is monotonic within the bound, and good to so many roundoffs.
Expected through(double (*function)(double), Expected a, double roundoffs);
// Adds one of so many terms to a sum.
void accumulate(Expected *sum, Expected term, size_t terms);

// Lets any Inf or NaN stand for another, and anything for a result whose bound is not finite.
Expected *expected_loosely(Expected *want, const Tensor *output);
#define CHECK_LOOSELY(tensor, want) CHECK_TENSOR(tensor, expected_loosely(want, tensor))

// A tensor's two arguments, or two nulls.
#define PAIR(tensor) tensor_desc(tensor), tensor_mem(tensor)
miopenTensorDescriptor_t tensor_desc(const Tensor *tensor);
Memory tensor_mem(const Tensor *tensor);
