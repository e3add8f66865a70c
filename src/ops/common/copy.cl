// to = alpha * from + beta * to, or with FILL, to = value.
// Compile time: TO, FROM, FILL, PLAIN (no arithmetic, since the floats may carry other bits), FOR_TF32, those of
// elementwise.h.
#if FILL
KERNEL(GROUP_SIZE) fill(TensorIterator iterator, BUFFER_OFFSET(to), float value) {
    FOR_EACH_VECTOR(iterator, at) WRITE(TO, to, 0, at, (floatv)value);
}
#else
KERNEL(GROUP_SIZE) copy(TensorIterator iterator, BUFFER_OFFSET(to), BUFFER_OFFSET(from), float alpha, float beta) {
    FOR_EACH_VECTOR(iterator, at) {
        const floatv value = READ(FROM, from, 1, at);
        if (PLAIN) WRITE(TO, to, 0, at, FOR_TF32 ? NEAREST_TF32(VEC, value) : value);
        else ACCUMULATE(TO, to, at, alpha * value, beta);
    }
}
#endif
