// What group norm's kernels share. An index counts the channels of all images. Compile time: PARAMETER, STATISTIC.
typedef struct {
    Divisor channels, group_channels;
    long batch, groups;  // the latter of all images
    long stride;         // of the coefficients
    float count;         // in a group
    int parts;           // of each channel's sums
} GroupShape;

typedef struct {
    GroupShape s;
    global float *coefficients;
    global const STORAGE(PARAMETER) *weight, *bias;
    global STORAGE(STATISTIC) *mean, *rstd;
} Norm;

#define NORM_PARAMETERS                                                                                             \
    GroupShape shape, BUFFER_OFFSET(coefficients), BUFFER_OFFSET(weight), BUFFER_OFFSET(bias), BUFFER_OFFSET(mean), \
        BUFFER_OFFSET(rstd)
#define NORM                         \
    {shape,                          \
     AT(float, coefficients),        \
     AT(STORAGE(PARAMETER), weight), \
     AT(STORAGE(PARAMETER), bias),   \
     AT(STORAGE(STATISTIC), mean),   \
     AT(STORAGE(STATISTIC), rstd)}
#define ARRAY(norm, field) ((norm)->coefficients + (field) * (norm)->s.stride)

INLINE float weight_at(const Norm *norm, index_t index) {
    return norm->weight ? LOAD(PARAMETER, 1, norm->weight + divmod(&index, norm->s.channels)) : 1.0f;
}

INLINE float bias_at(const Norm *norm, index_t index) {
    return norm->bias ? LOAD(PARAMETER, 1, norm->bias + divmod(&index, norm->s.channels)) : 0.0f;
}

INLINE float mean_at(const Norm *norm, index_t index) {
    return LOAD(STATISTIC, 1, norm->mean + quotient(index, norm->s.group_channels));
}

INLINE float rstd_at(const Norm *norm, index_t index) {
    return LOAD(STATISTIC, 1, norm->rstd + quotient(index, norm->s.group_channels));
}
