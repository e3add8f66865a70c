// One output of any convolution by its definition, straight from global memory.
//   DIRECTION          a    b    out
//   FORWARD            x    w    y
//   BACKWARD_DATA      y    w    x
//   BACKWARD_WEIGHTS   x    y    w
// Each loop has a partial sum of its own, which keeps the rounding error of a deep sum small.
// Compile time: DIRECTION, DATA, INTEGER_SUM (DATA is i8).
#define FORWARD 0
#define BACKWARD_DATA 1
#define BACKWARD_WEIGHTS 2

typedef struct {
    long input, output, filter, pad, stride, dilation;
} Axis;

typedef struct {
    long strides[5], channel_vector;
} Storage;

typedef struct {
    long count, run;  // output elements in all, and for one work-item
    long batch, inputs, outputs;
    long lengths[5];  // of the output
    Axis axes[3];
    Storage x, w, y;
} Shape;

#if INTEGER_SUM
typedef uint Sum;  // unsigned, so that an overflow wraps
#define TERM(a, b) ((uint)((int)*(a) * (int)*(b)))
#else
typedef float Sum;
#define TERM(a, b) (LOAD(DATA, 1, a) * LOAD(DATA, 1, b))
#endif

typedef global const STORAGE(DATA) *Input;

INLINE long plane(const Storage *t, long image, long channel) {
    const long start = image * t->strides[0];
    if (t->channel_vector == 1) return start + channel * t->strides[1];
    return start + (channel >> (63 - clz(t->channel_vector))) * t->strides[1] + (channel & (t->channel_vector - 1));
}

// For the output's position `at` on one axis, step `step` of the sum pairs b's position `step` with this one of a.
// It is negative in the padding, and where a stride skips `at`.
INLINE long source(const Axis *axis, long at, long step) {
#if DIRECTION == BACKWARD_DATA
    const long start = at + axis->pad - step * axis->dilation;
    if (start < 0) return -1;
    const long position = axis->stride == 1 ? start : start / axis->stride;
    return position * axis->stride == start && position < axis->output ? position : -1;
#else
    const long output = DIRECTION == FORWARD ? at : step, tap = DIRECTION == FORWARD ? step : at;
    const long position = output * axis->stride - axis->pad + tap * axis->dilation;
    return position < axis->input ? position : -1;
#endif
}

#define STEPS(axis) (DIRECTION == BACKWARD_WEIGHTS ? (axis).output : (axis).filter)

// The terms that one plane of a and one of b give to the output's element `at`.
INLINE Sum sum_planes(const Axis *axes, const long *at, Input a, const Storage *as, Input b, const Storage *bs) {
    Sum sum = 0;
    for (long d = 0; d < STEPS(axes[0]); d++) {
        const long ad = source(&axes[0], at[2], d);
        if (ad < 0) continue;
        for (long h = 0; h < STEPS(axes[1]); h++) {
            const long ah = source(&axes[1], at[3], h);
            if (ah < 0) continue;
            const Input a_row = a + ad * as->strides[2] + ah * as->strides[3];
            const Input b_row = b + d * bs->strides[2] + h * bs->strides[3];
            Sum row = 0;
            for (long w = 0; w < STEPS(axes[2]); w++) {
                const long aw = source(&axes[2], at[4], w);
                if (aw >= 0) row += TERM(a_row + aw * as->strides[4], b_row + w * bs->strides[4]);
            }
            sum += row;
        }
    }
    return sum;
}

INLINE Sum sum_element(const Shape *s, const long *at, Input a, Input b) {
    Sum sum = 0;
#if DIRECTION == FORWARD
    const long first = at[1] / s->outputs * s->inputs;
    for (long c = 0; c < s->inputs; c++)
        sum += sum_planes(s->axes, at, a + plane(&s->x, at[0], first + c), &s->x, b + plane(&s->w, at[1], c), &s->w);
#elif DIRECTION == BACKWARD_DATA
    const long first = at[1] / s->inputs * s->outputs, c = at[1] % s->inputs;
    for (long k = first; k < first + s->outputs; k++)
        sum += sum_planes(s->axes, at, a + plane(&s->y, at[0], k), &s->y, b + plane(&s->w, k, c), &s->w);
#else
    const long c = at[0] / s->outputs * s->inputs + at[1];
    for (long n = 0; n < s->batch && sum == sum; n++)  // nothing undoes a NaN
        sum += sum_planes(s->axes, at, a + plane(&s->x, n, c), &s->x, b + plane(&s->y, n, at[0]), &s->y);
#endif
    return sum;
}

INLINE long offset_of(const Storage *t, const long *at) {
    return plane(t, at[0], at[1]) + at[2] * t->strides[2] + at[3] * t->strides[3] + at[4] * t->strides[4];
}
