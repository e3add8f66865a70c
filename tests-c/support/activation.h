// The activation functions in float64.
#pragma once

#include "arithmetic.h"

// OpenCL allows pow 16 ulps, tanh 5, exp 3 and a division 2.5; an ulp is at most two roundoffs.
#define ROUNDOFFS (36 * FLOAT_EPSILON)

typedef struct {
    miopenActivationMode_t mode;
    double a, b, g;
} Function;

// Null leaves the descriptor as it was made.
miopenActivationDescriptor_t activation_make(const Function *f);

double activate(const Function *f, double x);
Expected activated(const Function *f, Expected x);
// From the x and the y that a call is given, or from an x that it computes again.
Expected gradient_from(const Function *f, miopenDataType_t type, double x, double y, double dy);
Expected activation_gradient(const Function *f, Expected x, double dy);
