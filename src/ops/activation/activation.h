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

typedef struct {
    float a, b, g;
    float tiny;  // a divisor no larger than this counts as 0
} Activation;

// ACTIVATE(type, f, x) is y, and GRADIENT(type, f, x, y, dy) is dx; f is an Activation, and x and y are variables.
// After an in-place forward call x holds y, so each gradient reads only what the interface says that it reads.
#if ACTIVATION == ACTIVATION_PASS_THROUGH
#define ACTIVATE(type, f, x) (x)
#define GRADIENT(type, f, x, y, dy) (dy)
#elif ACTIVATION == ACTIVATION_LOGISTIC
#define ACTIVATE(type, f, x) (1.0f / (1.0f + exp(-x)))
#define GRADIENT(type, f, x, y, dy) ((dy) * y * (1.0f - y))
#elif ACTIVATION == ACTIVATION_TANH
#define ACTIVATE(type, f, x) (f.b * tanh(f.a * x))
#define GRADIENT(type, f, x, y, dy) (fabs(f.b) <= f.tiny ? (type)0.0f : (dy) * f.a * (f.b - y * y / f.b))
#elif ACTIVATION == ACTIVATION_RELU
#define ACTIVATE(type, f, x) (x <= 0.0f ? (type)0.0f : x)
#define GRADIENT(type, f, x, y, dy) (x > 0.0f ? (dy) : (type)0.0f)
#elif ACTIVATION == ACTIVATION_SOFT_RELU
#define ACTIVATE(type, f, x) (fmax(x, 0.0f) + log1p(exp(-fabs(x))))
#define GRADIENT(type, f, x, y, dy) ((dy) / (1.0f + exp(-x)))
#elif ACTIVATION == ACTIVATION_ABS
#define ACTIVATE(type, f, x) fabs(x)
#define GRADIENT(type, f, x, y, dy) (x > 0.0f ? (dy) : -(dy))
#elif ACTIVATION == ACTIVATION_POWER
#define ACTIVATE(type, f, x) (f.a + f.b * x <= f.tiny ? (type)0.0f : pow(f.a + f.b * x, (type)f.g))
#define GRADIENT(type, f, x, y, dy) (f.a + f.b * x <= f.tiny ? (type)0.0f : (dy) * f.g * f.b * y / (f.a + f.b * x))
#elif ACTIVATION == ACTIVATION_CLIPPED_RELU
#define ACTIVATE(type, f, x) fmin(fmax(x, 0.0f), f.a)
#define GRADIENT(type, f, x, y, dy) (x > 0.0f && x <= f.a ? (dy) : (type)0.0f)
#elif ACTIVATION == ACTIVATION_LEAKY_RELU
#define ACTIVATE(type, f, x) (x > 0.0f ? x : f.a * x)
#define GRADIENT(type, f, x, y, dy) (x > 0.0f ? (dy) : f.a * (dy))
#elif ACTIVATION == ACTIVATION_ELU
#define ACTIVATE(type, f, x) (x > 0.0f ? x : f.a * expm1(x))
#define GRADIENT(type, f, x, y, dy) (x > 0.0f ? (dy) : (dy) * (y + f.a))
#endif
