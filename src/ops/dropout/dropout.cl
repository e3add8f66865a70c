// Applies a mask of one byte for each element. Compile time: DATA, and those of elementwise.h.
KERNEL(GROUP_SIZE)
dropout_apply(TensorIterator iterator, BUFFER_OFFSET(y), BUFFER_OFFSET(x), BUFFER_OFFSET(mask), float rate) {
    const float scale = 1.0f / (1.0f - rate);
    FOR_EACH_VECTOR(iterator, at) {
        const floatv x = READ(DATA, x, 1, at), kept = READ(i8, mask, 2, at);
        WRITE(DATA, y, 0, at, kept != 0.0f && (floatv)rate < 1.0f ? x * scale : (floatv)0.0f);
    }
}
