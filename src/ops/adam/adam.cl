// One step of Adam. The states lie like the parameters.
// Compile time: DATA, GRADIENT, STATE, COPY (the types); DECAY, the kind; those of scaling.h and elementwise.h.
enum { INTO_GRADIENT, BEFORE_STEP, AFTER_STEP };

typedef struct {
    float rate, beta1, beta2, decay;
} Rates;

typedef struct {
    float epsilon;
    float step_size;  // after the step: if negative, it is worked out here
    float sign;
    float corrects_bias;
} Options;

// 1 - beta^step, without the cancellation.
INLINE float correction(float beta, uint step) { return beta == 0.0f ? 1.0f : -expm1(step * log(beta)); }

#define PASS_ON(T, name) \
    if (name##_buffer != name##_out_buffer) WRITE(T, name##_out, 0, at, READ(T, name, 0, at))

KERNEL(GROUP_SIZE)
adam(TensorIterator iterator, BUFFER_OFFSET(parameter_out), BUFFER_OFFSET(gradient), BUFFER_OFFSET(parameter),
     BUFFER_OFFSET(copy), BUFFER_OFFSET(mean), BUFFER_OFFSET(mean_out), BUFFER_OFFSET(square),
     BUFFER_OFFSET(square_out), BUFFER_OFFSET(largest), BUFFER_OFFSET(largest_out), BUFFER_OFFSET(scale),
     BUFFER_OFFSET(found), BUFFER_OFFSET(steps), uint given_step, Rates r, Options o) {
    const bool skips = IS_SET(found);
    const float scale = o.sign * (scale_buffer ? (float)*AT(SCALE, scale) : 1.0f);
    const uint step = steps_buffer ? (uint)*AT(STEP, steps) + 1 : given_step;
    const float first = o.corrects_bias != 0.0f ? correction(r.beta1, step) : 1.0f,
                root = o.corrects_bias != 0.0f ? sqrt(correction(r.beta2, step)) : 1.0f;
    const float step_size = DECAY != AFTER_STEP  ? r.rate / first
                            : o.step_size < 0.0f ? r.rate * root / first
                                                 : o.step_size;
    FOR_EACH_VECTOR(iterator, at) {
        floatv p = READ(DATA, parameter, 0, at);
        if (skips) {
            PASS_ON(DATA, parameter);
            PASS_ON(STATE, mean);
            PASS_ON(STATE, square);
            PASS_ON(STATE, largest);
        } else {
            floatv g = READ(GRADIENT, gradient, 1, at) / scale;
            if (DECAY == INTO_GRADIENT && r.decay != 0.0f) g += r.decay * p;
            if (DECAY == BEFORE_STEP && r.decay != 0.0f) p -= r.rate * r.decay * p;
            const floatv mean = r.beta1 * READ(STATE, mean, 0, at) + (1.0f - r.beta1) * g;
            const floatv square = r.beta2 * READ(STATE, square, 0, at) + (1.0f - r.beta2) * g * g;
            floatv largest = square;
            if (largest_buffer) {
                const floatv old = READ(STATE, largest, 0, at);
                largest = old > square || old != old ? old : square;
                WRITE(STATE, largest_out, 0, at, largest);
            }
            p -= step_size * mean / (sqrt(largest) / (DECAY == AFTER_STEP ? 1.0f : root) + o.epsilon);
            if (DECAY == AFTER_STEP && r.decay != 0.0f) p -= r.rate * r.decay * p;
            WRITE(STATE, mean_out, 0, at, mean);
            WRITE(STATE, square_out, 0, at, square);
            WRITE(DATA, parameter_out, 0, at, p);
        }
        if (copy_buffer) WRITE(COPY, copy, 0, at, p);
    }
}

KERNEL(1) adam_count(BUFFER_OFFSET(steps), BUFFER_OFFSET(steps_out), BUFFER_OFFSET(found)) {
    *AT(STEP, steps_out) = *AT(STEP, steps) + !IS_SET(found);
}
