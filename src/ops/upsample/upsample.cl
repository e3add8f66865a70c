// Resizes planes. Backward, each element of dx gathers from the elements of dy that it went to.
// The iterator's operands are the result, the source without its rows and columns, and the result's row and column.
// Compile time: DATA, BACKWARD, LINEAR; ALONG_COLUMNS, if vectors lie that way; WHOLE, which holds a position's
// numerator; those of elementwise.h.

// Position o of y lies at (o * step + start) / unit in x.
typedef struct {
    long step, start, unit, x_length, y_length, source_stride;
} Scale;

typedef struct {
    WHOLE low, high;
    float high_weight;
} Neighbours;

INLINE Neighbours neighbours(Scale s, WHOLE o) {
    const WHOLE at = max(o * (WHOLE)s.step + (WHOLE)s.start, (WHOLE)0), low = at / (WHOLE)s.unit;
    const bool is_between = LINEAR && low + 1 < s.x_length;
    return (Neighbours){low, low + is_between, is_between ? (float)(at - low * (WHOLE)s.unit) / s.unit : 0.0f};
}

// The first position of y that lies at i or beyond.
INLINE WHOLE first_from(Scale s, WHOLE i) {
    if (i <= 0) return 0;
    if (i >= s.x_length || s.step == 0) return s.y_length;
    return clamp((i * (WHOLE)s.unit - (WHOLE)s.start + (WHOLE)s.step - 1) / (WHOLE)s.step, (WHOLE)0, (WHOLE)s.y_length);
}

// The source's positions that one of the result takes from. None is read with a weight of 0.
#if BACKWARD
#define FOR_EACH_SOURCE(s, own, i, weight)                                                  \
    for (WHOLE i = first_from(s, own - LINEAR), end = first_from(s, own + 1); i < end; i++) \
        for (float weight = weight_of(neighbours(s, i), own); weight != 0.0f; weight = 0.0f)
#else
#define FOR_EACH_SOURCE(s, own, i, weight)                                                                   \
    UNROLL for (int side = 0; side <= LINEAR;                                                                \
                side++) for (WHOLE i = neighbours(s, own).low + side, once = 1; once;                        \
                             once = 0) for (float weight = weight_of(neighbours(s, own), i); weight != 0.0f; \
                                            weight = 0.0f)
#endif

INLINE float weight_of(Neighbours of, WHOLE i) {
    return i == of.low ? 1.0f - of.high_weight : i == of.high ? of.high_weight : 0.0f;
}

KERNEL(GROUP_SIZE)
resample(TensorIterator iterator, BUFFER_OFFSET(result), BUFFER_OFFSET(source), BUFFER_OFFSET(unused),
         BUFFER_OFFSET(spare), Scale rows, Scale columns) {
    FOR_EACH_VECTOR(iterator, at) {
        const WHOLE row = at.of[2], column = at.of[3];
        floatv sum = 0.0f;
        FOR_EACH_SOURCE(rows, row, i, row_weight) {
            global const STORAGE(DATA) *line = AT(STORAGE(DATA), source) + i * (WHOLE)rows.source_stride;
#if ALONG_COLUMNS
            float lanes[VEC] = {0};
    UNROLL for (int lane = 0; lane < VEC; lane++)
                FOR_EACH_SOURCE(columns, column + lane, j, weight)
                    lanes[lane] += weight * LOAD(DATA, 1, line + at.of[1] + j * (WHOLE)columns.source_stride);
            sum += row_weight * VLOAD(VEC, lanes);
#else
            FOR_EACH_SOURCE(columns, column, j, weight)
            sum += row_weight * weight * JOIN(read_, DATA)(line + j * (WHOLE)columns.source_stride, 1, at);
#endif
        }
        WRITE(DATA, result, 0, at, sum);
    }
}
