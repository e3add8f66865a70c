// The only writes to a convolution's or a GEMM's output:
//     out = activation(norm(alpha * sum + beta * old + bias))
// A kernel ends its parameters with EPILOGUE_PARAMETERS, starts with `const Epilogue epilogue = EPILOGUE;`, and calls
// finish() for each vector of sums.
// Compile time: OUT, ACTIVATION, and BIAS and NORM (their parameters' types) where those steps exist;
// OUT_VEC, the elements in a store; OUT_ALONG_CHANNELS, if they are of successive channels and not of one;
// INTEGER_SUM, if the sums' floats hold the bits of int32; INTEGER_STORE, if OUT is then i32, with no fusion.
typedef FLOATS(OUT_VEC) OutVector;

typedef struct {
    global STORAGE(OUT) *out;
    global const STORAGE(OUT) *old;
    float alpha, beta;
#ifdef BIAS
    global const STORAGE(BIAS) *bias;
#endif
#ifdef NORM
    global const STORAGE(NORM) *scale, *shift, *mean, *variance;
    float epsilon;
    index_t positions;
#endif
#if ACTIVATION != ACTIVATION_PASS_THROUGH
    Activation f;
#endif
} Epilogue;

#ifdef BIAS
#define BIAS_PARAMETERS , global const STORAGE(BIAS) *bias
#define BIAS_FIELDS , bias
#else
#define BIAS_PARAMETERS
#define BIAS_FIELDS
#endif
#ifdef NORM
#define NORM_PARAMETERS                                                                                       \
    , global const STORAGE(NORM) *scale, global const STORAGE(NORM) *shift, global const STORAGE(NORM) *mean, \
        global const STORAGE(NORM) *variance, float epsilon, long positions
#define NORM_FIELDS , scale, shift, mean, variance, epsilon, (index_t)positions
#else
#define NORM_PARAMETERS
#define NORM_FIELDS
#endif
#if ACTIVATION != ACTIVATION_PASS_THROUGH
#define ACTIVATION_PARAMETERS , Activation f
#define ACTIVATION_FIELDS \
    , { f.a, f.b, f.g, f.least_normal }
#else
#define ACTIVATION_PARAMETERS
#define ACTIVATION_FIELDS
#endif

#define EPILOGUE_PARAMETERS                              \
    BUFFER_OFFSET(out), BUFFER_OFFSET(old), float alpha, \
        float beta BIAS_PARAMETERS NORM_PARAMETERS ACTIVATION_PARAMETERS
#define EPILOGUE {AT(STORAGE(OUT), out), AT(STORAGE(OUT), old), alpha, beta BIAS_FIELDS NORM_FIELDS ACTIVATION_FIELDS}

// A float would round an integer above 2^24.
#if INTEGER_STORE
#define STORE_IF_INTEGERS(N)                                                                               \
    if (e->alpha == 1.0f && (e->beta == 0.0f || e->beta == 1.0f)) {                                        \
        const VECTOR(uint, N) kept = e->beta == 0.0f ? 0 : VLOAD(N, (global const uint *)e->old + offset); \
        VSTORE(N, VECTOR(as_uint, N)(acc) + kept, (global uint *)e->out + offset);                         \
        return;                                                                                            \
    }
#else
#define STORE_IF_INTEGERS(N)
#endif
#if INTEGER_SUM
#define VALUE_OF(N, acc) VECTOR(convert_float, N)(VECTOR(as_int, N)(acc))
#else
#define VALUE_OF(N, acc) (acc)
#endif

// refine takes N sums through the steps after the blend; finish takes them all the way. `pixel` counts positions over
// the whole batch. With NORM_PER_POSITION, N is 1.
#define DEFINE_REFINE(name, N)                                                              \
    INLINE FLOATS(N) name(const Epilogue *e, FLOATS(N) x, index_t channel, index_t pixel) { \
        ADD_BIAS(N) NORMALISE(N) return ACTIVATE(FLOATS(N), e->f, x);                       \
    }
#define DEFINE_FINISH(name, refine, N)                                                                        \
    DEFINE_REFINE(refine, N)                                                                                  \
    INLINE void name##_with(const Epilogue *e, FLOATS(N) acc, FLOATS(N) old, index_t offset, index_t channel, \
                            index_t pixel) {                                                                  \
        STORE_IF_INTEGERS(N)                                                                                  \
        FLOATS(N) x = e->alpha * VALUE_OF(N, acc);                                                            \
        if (e->beta != 0.0f) x += e->beta * old;                                                              \
        STORE(OUT, N, refine(e, x, channel, pixel), e->out + offset);                                         \
    }                                                                                                         \
    INLINE void name(const Epilogue *e, FLOATS(N) acc, index_t offset, index_t channel, index_t pixel) {      \
        name##_with(e, acc, e->beta != 0.0f ? LOAD(OUT, N, e->old + offset) : 0.0f, offset, channel, pixel);  \
    }

#if OUT_ALONG_CHANNELS
#define PARAMETER(T, N, pointer) LOAD(T, N, pointer)
#else
#define PARAMETER(T, N, pointer) LOAD(T, 1, pointer)
#endif

#ifdef BIAS
#define ADD_BIAS(N) x += PARAMETER(BIAS, N, e->bias + channel);
#else
#define ADD_BIAS(N)
#endif

#ifdef NORM
#define NORMALISE(N)                                                                                       \
    const index_t i = NORM_PER_POSITION ? channel * e->positions + pixel % e->positions : channel;         \
    x = (x - PARAMETER(NORM, N, e->mean + i)) *                                                            \
            (PARAMETER(NORM, N, e->scale + i) * rsqrt(PARAMETER(NORM, N, e->variance + i) + e->epsilon)) + \
        PARAMETER(NORM, N, e->shift + i);
#else
#define NORMALISE(N)
#endif

DEFINE_FINISH(finish, refine, OUT_VEC)
DEFINE_FINISH(finish_one, refine_one, 1)

// Two neighbouring columns of a GEMM.
#if OUT_ALONG_CHANNELS && CHANNELS_ARE_ROWS
#undef PARAMETER
#define PARAMETER(T, N, pointer) LOAD(T, 1, pointer)
#endif
DEFINE_REFINE(refine_pair, 2)
