// Sets the int at `flag` if x has an Inf or a NaN. On elementwise.h.
KERNEL(GROUP_SIZE) flag_non_finite(TensorIterator iterator, BUFFER_OFFSET(x), BUFFER_OFFSET(flag)) {
    FOR_EACH_VECTOR(iterator, at) {
        const floatv zeros = READ(DATA, x, 0, at) * 0.0f;
#if VEC > 1
        if (any(zeros != zeros)) *AT(int, flag) = 1;
#else
        if (zeros != zeros) *AT(int, flag) = 1;
#endif
    }
}
