#include "activation.h"

#include <float.h>

static void destroy_activation(void *activation) { CHECK_OK(miopenDestroyActivationDescriptor(activation)); }

miopenActivationDescriptor_t activation_make(const Function *f) {
    miopenActivationDescriptor_t activation;
    CHECK_OK(miopenCreateActivationDescriptor(&activation));
    at_test_end(destroy_activation, activation);
    if (f) CHECK_OK(miopenSetActivationDescriptor(activation, f->mode, f->a, f->b, f->g));
    return activation;
}

// The factor of x, in the functions that have one.
typedef struct {
    double value, slope;
} Gate;

static bool is_gated(const Function *f) { return f->mode >= miopenExtActivationGELU; }

static Gate gate(const Function *f, double x) {
    if (f->mode == miopenExtActivationGELU) return (Gate){erfc(-x / sqrt(2)) / 2, exp(-x * x / 2) / sqrt(2 * M_PI)};
    if (f->mode == miopenExtActivationHARDSWISH) return (Gate){fmin(fmax(x + 3, 0), 6) / 6, 0};
    const double linear = f->mode == miopenExtActivationSILU ? 1 : sqrt(8 / M_PI),
                 cubic = linear == 1 ? 0 : 0.044715 * linear * x * x;
    const double value = 1 / (1 + exp(-x * (linear + cubic)));
    return (Gate){value, value * (1 - value) * (linear + 3 * cubic)};
}

double activate(const Function *f, double x) {
    switch (f->mode) {
        case miopenActivationLOGISTIC: return 1 / (1 + exp(-x));
        case miopenActivationTANH: return f->b * tanh(f->a * x);
        case miopenActivationRELU: return isnan(x) ? x : fmax(x, 0);
        case miopenActivationSOFTRELU: return x > 700 ? x : log1p(exp(x));
        case miopenActivationABS: return fabs(x);
        case miopenActivationPOWER: return f->a + f->b * x <= 0 ? 0 : pow(f->a + f->b * x, f->g);
        case miopenActivationCLIPPEDRELU: return isnan(x) ? x : fmin(f->a, fmax(x, 0));
        case miopenActivationLEAKYRELU: return x > 0 ? x : f->a * x;
        case miopenActivationELU: return x > 0 ? x : f->a * expm1(x);
        case miopenActivationCLAMP: return x > f->b ? f->b : x < f->a ? f->a : x;
        case miopenExtActivationGELU:
        case miopenExtActivationGELUTANH:
        case miopenExtActivationSILU:
        case miopenExtActivationHARDSWISH: return x * gate(f, x).value;
        default: return x;
    }
}

// A NaN x takes the branch that it takes in PyTorch's kernels.
static double gradient(const Function *f, miopenDataType_t type, double x, double y, double dy) {
    const double base = f->a + f->b * x;
    const bool is_y_lost = y < (type == miopenHalf ? 0x1p-14 : FLT_MIN) || y == INFINITY;
    switch (f->mode) {
        case miopenActivationLOGISTIC: return dy * y * (1 - y);
        case miopenActivationTANH: return f->b == 0 ? dy * y : dy * f->a * (f->b - y * y / f->b);
        case miopenActivationRELU: return x <= 0 ? 0 : dy;
        case miopenActivationSOFTRELU: return dy / (1 + exp(-x));
        case miopenActivationABS: return dy * (isnan(x) ? 0 : x > 0 ? 1 : -1);
        case miopenActivationPOWER:
            return base <= 0 ? 0 : dy * f->g * f->b * (is_y_lost ? pow(base, f->g - 1) : y / base);
        case miopenActivationCLIPPEDRELU: return x <= 0 || x > f->a ? 0 : dy;
        case miopenActivationLEAKYRELU: return x > 0 ? dy : f->a * dy;
        case miopenActivationELU: return x <= 0 ? dy * (y + f->a) : dy;
        case miopenActivationCLAMP: return x <= f->a || x > f->b ? 0 : dy;
        case miopenExtActivationHARDSWISH: return x <= -3 ? 0 : x < 3 ? dy * (x / 3 + 0.5) : dy;
        case miopenExtActivationGELU:
        case miopenExtActivationGELUTANH:
        case miopenExtActivationSILU: return dy * (gate(f, x).value + x * gate(f, x).slope);
        default: return dy;
    }
}

// A gate is a sum of terms near 1, so its error does not shrink with it. Only the gated functions turn, and gently.
Expected activated(const Function *f, Expected x) {
    const double value = activate(f, x.value), bound = isfinite(x.value) ? x.bound : 0;
    const double spread = fmax(fabs(activate(f, x.value + bound) - value), fabs(activate(f, x.value - bound) - value));
    if (is_gated(f)) return (Expected){value, spread + bound * bound + ROUNDOFFS * fabs(x.value) + FLT_MIN};
    const bool is_exact =
        f->mode == miopenActivationPASTHRU || f->mode == miopenActivationRELU || f->mode == miopenActivationCLIPPEDRELU;
    return (Expected){value, (bound ? spread : 0) + (is_exact ? 0 : ROUNDOFFS * fabs(value)) + (value ? FLT_MIN : 0)};
}

Expected gradient_from(const Function *f, miopenDataType_t type, double x, double y, double dy) {
    const double value = gradient(f, type, x, y, dy);
    // These slopes are differences of rounded terms.
    const double cancelled = f->mode == miopenActivationTANH ? fabs(dy * f->a * f->b)
                             : is_gated(f)                   ? fabs(dy) * fmin(1 + x * x, 30)
                                                             : 0;
    return (Expected){value, ROUNDOFFS * (fabs(value) + cancelled) + (value ? FLT_MIN : 0)};
}

Expected activation_gradient(const Function *f, Expected x, double dy) {
    if (f->mode == miopenActivationPASTHRU) return exactly(dy);
    Expected want = gradient_from(f, miopenFloat, x.value, activate(f, x.value), dy);
    for (int side = -1; side <= 1; side += 2) {
        const double end = x.value + side * x.bound;
        want.bound += fabs(gradient(f, miopenFloat, end, activate(f, end), dy) - want.value);
    }
    return want;
}
