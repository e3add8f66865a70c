// Sums each NaN in a gradient of the weights again, without the terms in the padding. On definition.h. The shape's
// lengths are those of the part that is scanned. Compile time: THREADS.
typedef struct {
    Divisor of[4];  // channels, and then the filter's width, height and depth
} Bases;

KERNEL(THREADS)
leave_out_padding(Shape shape, Bases bases, global STORAGE(OUT) *w, Input x, Input y, BUFFER_OFFSET(old), float alpha,
                  float beta) {
    const long first = GLOBAL_ID * shape.run;
    _Pragma("nounroll") for (long element = first; element < min(first + shape.run, shape.count); element++) {
        index_t rest = element;
        long at[5];
        UNROLL for (int i = 0; i < 4; i++) at[i == 0 ? 1 : 5 - i] = divmod(&rest, bases.of[i]);
        at[0] = rest;
        if (!isnan(LOAD(OUT, 1, w + offset_of(&shape.w, at)))) continue;
        // Each scanned channel stands for those a multiple of the scan's length beyond it.
        _Pragma("nounroll") for (; at[1] < shape.inputs; at[1] += shape.lengths[1]) {
            const long offset = offset_of(&shape.w, at);
            float value = alpha * sum_element(&shape, at, x, y);
            if (old_buffer) value += beta * LOAD(OUT, 1, AT(STORAGE(OUT), old) + offset);
            STORE(OUT, 1, value, w + offset);
        }
    }
}
