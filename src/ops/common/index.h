// Index arithmetic: division by a run-time constant, and a walk over strided tensors.
// Compile time: INDEX_64 (some index or offset passes 31 bits); WALK_RANK, if a Walk is used.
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

// Takes the lowest digit off n: returns n % base, and leaves n / base.
INLINE index_t take_digit(index_t *n, Divisor base) {
    const index_t rest = quotient(*n, base), digit = *n - rest * (index_t)base.value;
    *n = rest;
    return digit;
}

#ifdef WALK_RANK
#define WALK_OPERANDS 4

// Axes that up to four tensors share, the fastest first.
typedef struct {
    long count;
    Divisor lengths[WALK_RANK];
    long strides[WALK_OPERANDS][WALK_RANK];
} Walk;

typedef struct {
    index_t of[WALK_OPERANDS];
} Offsets;

// Each tensor's offset, in elements, of the walk's element number `index`.
INLINE Offsets walk_to(const Walk *walk, index_t index) {
    Offsets at = {{0, 0, 0, 0}};
    UNROLL for (int axis = 0; axis < WALK_RANK; axis++) {
        const index_t position = axis == WALK_RANK - 1 ? index : take_digit(&index, walk->lengths[axis]);
        UNROLL for (int i = 0; i < WALK_OPERANDS; i++) at.of[i] += position * (index_t)walk->strides[i][axis];
    }
    return at;
}
#endif
