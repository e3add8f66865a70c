// Compile time: FORMULA; the types OUT and A, and B and C if there are such inputs; those of elementwise.h.
KERNEL(GROUP_SIZE)
map(TensorIterator iterator, BUFFER_OFFSET(out), BUFFER_OFFSET(first),
#ifdef B
    BUFFER_OFFSET(second),
#endif
#ifdef C
    BUFFER_OFFSET(third),
#endif
    float p) {
    FOR_EACH_VECTOR(iterator, at) {
        const floatv a = READ(A, first, 1, at), zero = 0.0f;
#ifdef B
        const floatv b = READ(B, second, 2, at);
#endif
#ifdef C
        const floatv c = READ(C, third, 3, at);
#endif
        WRITE(OUT, out, 0, at, FORMULA);
    }
}
