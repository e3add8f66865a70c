// to = alpha * from + beta * to, or with FILL, to = value.
// Compile time: TO, FROM, FILL, PLAIN (no arithmetic, since the floats may carry other bits), those of elementwise.h.
#if FILL
KERNEL(GROUP_SIZE) fill(Walk walk, PLACE(to), float value) {
    FOR_EACH_VECTOR(walk, at) WRITE(TO, to, 0, at, (floatv)value);
}
#else
KERNEL(GROUP_SIZE) copy(Walk walk, PLACE(to), PLACE(from), float alpha, float beta) {
    FOR_EACH_VECTOR(walk, at) {
        const floatv value = READ(FROM, from, 1, at);
        if (PLAIN) WRITE(TO, to, 0, at, value);
        else ACCUMULATE(TO, to, at, alpha * value, beta);
    }
}
#endif
