// Turns each pair of neighbours along the last axis. With VEC 1, the iterator counts pairs.
// Compile time: DATA, ANGLE, BACKWARD, and those of elementwise.h.
#if VEC == 1
typedef float2 Pairs;
#define PARTNER(T, name, i) (AT(STORAGE(T), name) + at.of[i] + at_partner[i])
#define READ_PAIRS(T, name, i) (float2)(READ(T, name, i, at), LOAD(T, 1, PARTNER(T, name, i)))
#else
typedef floatv Pairs;
#define READ_PAIRS(T, name, i) READ(T, name, i, at)
#endif

typedef struct {
    long of[ITERATOR_OPERANDS];
} Partners;

KERNEL(GROUP_SIZE)
rope(TensorIterator iterator, BUFFER_OFFSET(y), BUFFER_OFFSET(x), BUFFER_OFFSET(cosines), BUFFER_OFFSET(sines),
     Partners partners) {
    const long *at_partner = partners.of;
    FOR_EACH_VECTOR(iterator, at) {
        const Pairs x = READ_PAIRS(DATA, x, 1), sine = READ_PAIRS(ANGLE, sines, 3);
        Pairs y = x * READ_PAIRS(ANGLE, cosines, 2);
        y.even += BACKWARD ? x.odd * sine.odd : -x.odd * sine.even;
        y.odd += BACKWARD ? -x.even * sine.even : x.even * sine.odd;
#if VEC == 1
        WRITE(DATA, y, 0, at, y.x);
        STORE(DATA, 1, y.y, PARTNER(DATA, y, 0));
#else
        WRITE(DATA, y, 0, at, y);
#endif
    }
}
