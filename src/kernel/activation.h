// The activation functions and their gradients, for the activation calls and for every kernel that fuses one.
// Compile time: ACTIVATION, one of the names below. Each macro takes any vector type of float.
#define ACTIVATION_PASS_THROUGH 0
#define ACTIVATION_LOGISTIC 1
#define ACTIVATION_TANH 2
#define ACTIVATION_RELU 3
#define ACTIVATION_SOFT_RELU 4
#define ACTIVATION_ABS 5
#define ACTIVATION_POWER 6
#define ACTIVATION_CLIPPED_RELU 7
#define ACTIVATION_LEAKY_RELU 8
#define ACTIVATION_ELU 9
#define ACTIVATION_CLAMP 10
#define ACTIVATION_GELU 11
#define ACTIVATION_GELU_TANH 12
#define ACTIVATION_SILU 13
#define ACTIVATION_HARD_SWISH 14

typedef struct {
    float a, b, g;
    float least_normal;  // of the tensors' type
} Activation;

#define POSITIVE_PART(type, x) (x <= 0.0f ? (type)0.0f : x)
#define LOGISTIC(x) (1.0f / (1.0f + exp(-(x))))
// For a factor of x, whose error counts only beside x itself. NVIDIA's quick functions are good to 2 ulps.
#if DEVICE_PTX
#define QUICK_LOGISTIC(x) native_recip(1.0f + native_exp(-(x)))
#else
#define QUICK_LOGISTIC LOGISTIC
#endif

// ACTIVATE(type, f, x) is y, and GRADIENT(type, f, x, y, dy) is dx; f is an Activation, and x and y are variables.
// After an in-place forward call x holds y, so each gradient reads only what the interface says that it reads.
// NaN gives NaN, which rules out fmin and fmax. At NaN, each gradient takes the branch that PyTorch's takes.
#if ACTIVATION == ACTIVATION_PASS_THROUGH
#define ACTIVATE(type, f, x) (x)
#define GRADIENT(type, f, x, y, dy) (dy)
#elif ACTIVATION == ACTIVATION_LOGISTIC
#define ACTIVATE(type, f, x) LOGISTIC(x)
#define GRADIENT(type, f, x, y, dy) ((dy) * y * (1.0f - y))
#elif ACTIVATION == ACTIVATION_TANH
#define ACTIVATE(type, f, x) (f.b * tanh(f.a * x))
#define GRADIENT(type, f, x, y, dy) ((dy) * f.a * (f.b - y * (y / (f.b == 0.0f ? 1.0f : f.b))))
#elif ACTIVATION == ACTIVATION_RELU
#define ACTIVATE(type, f, x) POSITIVE_PART(type, x)
#define GRADIENT(type, f, x, y, dy) (x <= 0.0f ? (type)0.0f : (dy))
#elif ACTIVATION == ACTIVATION_SOFT_RELU
#define ACTIVATE(type, f, x) (fmax(x, 0.0f) + log1p(exp(-fabs(x))))
#define GRADIENT(type, f, x, y, dy) ((dy) / (1.0f + exp(-x)))
#elif ACTIVATION == ACTIVATION_ABS
#define ACTIVATE(type, f, x) fabs(x)
#define GRADIENT(type, f, x, y, dy) ((dy) * (x > 0.0f ? (type)1.0f : x <= 0.0f ? (type) - 1.0f : (type)0.0f))
#elif ACTIVATION == ACTIVATION_POWER
#define POWER_BASE(type, f, x) fma((type)f.b, x, (type)f.a)
#define ACTIVATE(type, f, x) (POWER_BASE(type, f, x) <= 0.0f ? (type)0.0f : pow(POWER_BASE(type, f, x), (type)f.g))
// base^(g - 1) is y / base, unless y has underflowed or overflowed. any() tests sign bits, and a scalar's true is 1.
#define IS_Y_LOST(f, base, y) (base > 0.0f && (y < f.least_normal || y == INFINITY))
#define LOWER_POWER(type, f, base, y) \
    (!any(-(IS_Y_LOST(f, base, y) & 1)) ? y / base : IS_Y_LOST(f, base, y) ? pow(base, (type)(f.g - 1.0f)) : y / base)
#define GRADIENT(type, f, x, y, dy) \
    (POWER_BASE(type, f, x) <= 0.0f ? (type)0.0f : (dy) * (f.g * f.b * LOWER_POWER(type, f, POWER_BASE(type, f, x), y)))
#elif ACTIVATION == ACTIVATION_CLIPPED_RELU
#define ACTIVATE(type, f, x) (POSITIVE_PART(type, x) > f.a ? (type)f.a : POSITIVE_PART(type, x))
#define GRADIENT(type, f, x, y, dy) (x <= 0.0f || x > f.a ? (type)0.0f : (dy))
#elif ACTIVATION == ACTIVATION_LEAKY_RELU
#define ACTIVATE(type, f, x) (x > 0.0f ? x : f.a * x)
#define GRADIENT(type, f, x, y, dy) (x > 0.0f ? (dy) : f.a * (dy))
#elif ACTIVATION == ACTIVATION_ELU
#define ACTIVATE(type, f, x) (x > 0.0f ? x : f.a * expm1(x))
#define GRADIENT(type, f, x, y, dy) (x <= 0.0f ? (dy) * (y + f.a) : (dy))
#elif ACTIVATION == ACTIVATION_CLAMP
#define AT_MOST(type, most, x) (x > most ? (type)most : x)
#define ACTIVATE(type, f, x) (AT_MOST(type, f.b, x) < f.a ? (type)f.a : AT_MOST(type, f.b, x))
#define GRADIENT(type, f, x, y, dy) (x <= f.a || x > f.b ? (type)0.0f : (dy))
#elif ACTIVATION == ACTIVATION_GELU
#define NORMAL_CDF(x) (0.5f + 0.5f * erf(x * M_SQRT1_2_F))
#define ACTIVATE(type, f, x) (x * NORMAL_CDF(x))
#define GRADIENT(type, f, x, y, dy) ((dy) * (NORMAL_CDF(x) + 0.39894228f * x * exp(-0.5f * x * x)))
#elif ACTIVATION == ACTIVATION_GELU_TANH
// (1 + tanh(u)) / 2 is the logistic function of 2 u.
#define GATE(x) QUICK_LOGISTIC(x * (1.59576912f + 0.07135482f * x * x))
#define ACTIVATE(type, f, x) (x * GATE(x))
#define GRADIENT(type, f, x, y, dy) \
    ((dy) * (GATE(x) + GATE(x) * (1.0f - GATE(x)) * x * (1.59576912f + 3 * 0.07135482f * x * x)))
#elif ACTIVATION == ACTIVATION_SILU
#define ACTIVATE(type, f, x) (x * QUICK_LOGISTIC(x))
#define GRADIENT(type, f, x, y, dy) ((dy) * QUICK_LOGISTIC(x) * (1.0f + x * (1.0f - QUICK_LOGISTIC(x))))
#elif ACTIVATION == ACTIVATION_HARD_SWISH
#define ACTIVATE(type, f, x) (x * (x >= 3.0f ? (type)1.0f : x <= -3.0f ? (type)0.0f : (x + 3.0f) * (1.0f / 6)))
#define GRADIENT(type, f, x, y, dy) (x <= -3.0f ? (type)0.0f : x < 3.0f ? (dy) * (x * (1.0f / 3) + 0.5f) : (dy))
#endif
