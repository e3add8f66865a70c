// Index arithmetic: division by a run-time constant, and an iterator over strided tensors.
// Compile time: INDEX_64 (some index or offset passes 31 bits); ITERATOR_RANK, if a TensorIterator is used.
#if INDEX_64
typedef long index_t;
#else
typedef int index_t;
#endif

typedef struct {
    long value;
    uint multiplier, shift;
} Divisor;

// n is not negative.
INLINE index_t quotient(index_t n, Divisor by) {
#if INDEX_64
    if (n >> 31) return n / by.value;
#endif
    // PoCL builds mul_hi from four 16-bit products.
    const uint high = DEVICE_CPU ? (uint)((ulong)(uint)n * by.multiplier >> 32) : mul_hi((uint)n, by.multiplier);
    return (high + (uint)n) >> by.shift;
}

// Takes the fastest mode off n: returns n % base, and leaves n / base.
INLINE index_t divmod(index_t *n, Divisor base) {
    const index_t rest = quotient(*n, base), coordinate = *n - rest * (index_t)base.value;
    *n = rest;
    return coordinate;
}

#ifdef ITERATOR_RANK
#define ITERATOR_OPERANDS 4

// Axes that up to four tensors share, the fastest first.
typedef struct {
    long count;
    Divisor lengths[ITERATOR_RANK];
    long strides[ITERATOR_OPERANDS][ITERATOR_RANK];
} TensorIterator;

typedef struct {
    index_t of[ITERATOR_OPERANDS];
} Offsets;

// Each tensor's offset, in elements, of the iterator's element number `index`.
INLINE Offsets offsets_at(const TensorIterator *iterator, index_t index) {
    Offsets at = {{0, 0, 0, 0}};
    UNROLL for (int axis = 0; axis < ITERATOR_RANK; axis++) {
        const index_t position = axis == ITERATOR_RANK - 1 ? index : divmod(&index, iterator->lengths[axis]);
        UNROLL for (int i = 0; i < ITERATOR_OPERANDS; i++) at.of[i] += position * (index_t)iterator->strides[i][axis];
    }
    return at;
}
#endif
