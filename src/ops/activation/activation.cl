// Compile time: DATA, BACKWARD, and those of activation.h and elementwise.h.
#if !BACKWARD
KERNEL(GROUP_SIZE)
activation_forward(TensorIterator iterator, BUFFER_OFFSET(y), BUFFER_OFFSET(x), Activation f, float alpha, float beta) {
    FOR_EACH_VECTOR(iterator, at) {
        const floatv x = READ(DATA, x, 1, at), y = ACTIVATE(floatv, f, x);
        ACCUMULATE(DATA, y, at, alpha * y, beta);
    }
}
#else
KERNEL(GROUP_SIZE)
activation_backward(TensorIterator iterator, BUFFER_OFFSET(dx), BUFFER_OFFSET(dy), BUFFER_OFFSET(x), BUFFER_OFFSET(y),
                    Activation f, float alpha, float beta) {
    FOR_EACH_VECTOR(iterator, at) {
        // The compiler drops the load of an input that this mode does not use.
        const floatv dy = READ(DATA, dy, 1, at), x = READ(DATA, x, 2, at), y = READ(DATA, y, 3, at);
        const floatv dx = GRADIENT(floatv, f, x, y, dy);
        ACCUMULATE(DATA, dx, at, alpha * dx, beta);
    }
}
#endif
