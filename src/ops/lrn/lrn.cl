// Local response normalisation. All tensors of a vector share one window, because no vector spans a window's axis.
// Compile time: DATA, BACKWARD, and those of elementwise.h. The scales S lie at y's strides.
typedef struct {
    float k, sum_factor, exponent, gradient_factor;  // K, A / D, B and 2AB / D
} Coefficients;

// One of the window's two axes.
typedef struct {
    Divisor elements_below, length;
    long before, after;
    long strides[ITERATOR_OPERANDS];
} Reach;

typedef struct {
    index_t first, last;
} Span;

INLINE Span span_at(Reach reach, index_t index) {
    index_t above = quotient(index, reach.elements_below);
    const index_t position = divmod(&above, reach.length), to_end = (index_t)reach.length.value - 1 - position;
    const Span span = {-min((index_t)reach.before, position), min((index_t)reach.after, to_end)};
    return span;
}

#define FOR_EACH_NEIGHBOUR(at)                                                      \
    const Span rows = span_at(outer, at.index), columns = span_at(inner, at.index); \
    for (index_t row = rows.first; row <= rows.last; row++)                         \
        for (index_t column = columns.first; column <= columns.last; column++)

#define NEIGHBOUR(name, i, at) \
    READ(DATA, name, i, moved(at, i, row *(index_t)outer.strides[i] + column * (index_t)inner.strides[i]))

INLINE Coordinate moved(Coordinate at, int i, index_t by) {
    at.of[i] += by;
    return at;
}

// The usual exponent has a form that is several times cheaper than pow.
INLINE floatv inverse_power(floatv scale, float exponent) {
    if (exponent != 0.75f) return pow(scale, (floatv)-exponent);
    const floatv root = rsqrt(scale);
    return root * sqrt(root);
}

#if !BACKWARD
KERNEL(GROUP_SIZE)
lrn_forward(TensorIterator iterator, BUFFER_OFFSET(y), BUFFER_OFFSET(x), BUFFER_OFFSET(scale), Reach outer, Reach inner,
            Coefficients c, float alpha, float beta) {
    FOR_EACH_VECTOR(iterator, at) {
        floatv squares = 0.0f;
        FOR_EACH_NEIGHBOUR(at) {
            const floatv x = NEIGHBOUR(x, 1, at);
            squares += x * x;
        }
        const floatv scale = c.k + c.sum_factor * squares, y = READ(DATA, x, 1, at) * inverse_power(scale, c.exponent);
        ACCUMULATE(DATA, y, at, alpha * y, beta);
        if (scale_buffer) WRITE(DATA, scale, 0, at, scale);
    }
}
#else
KERNEL(GROUP_SIZE)
lrn_backward(TensorIterator iterator, BUFFER_OFFSET(dx), BUFFER_OFFSET(x), BUFFER_OFFSET(dy), BUFFER_OFFSET(y),
             BUFFER_OFFSET(scale), Reach outer, Reach inner, Coefficients c, float alpha, float beta) {
    FOR_EACH_VECTOR(iterator, at) {
        floatv sum = 0.0f;
        FOR_EACH_NEIGHBOUR(at) sum += NEIGHBOUR(dy, 2, at) * NEIGHBOUR(y, 3, at) / NEIGHBOUR(scale, 3, at);
        const floatv direct = READ(DATA, dy, 2, at) * inverse_power(READ(DATA, scale, 3, at), c.exponent);
        const floatv dx = direct - c.gradient_factor * READ(DATA, x, 1, at) * sum;
        ACCUMULATE(DATA, dx, at, alpha * dx, beta);
    }
}
#endif
