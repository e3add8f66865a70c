// Sums each NaN in a gradient of the weights again, without the terms in the padding. On elementwise.h and
// definition.h. `order` lists the axes as they lie in memory, the fastest in its lowest four bits.
KERNEL(GROUP_SIZE)
leave_out_padding(TensorIterator iterator, BUFFER_OFFSET(w), Shape shape, uint order, Input x, Input y,
                  BUFFER_OFFSET(old), float alpha, float beta) {
    FOR_EACH_VECTOR(iterator, coordinate) {
        const floatv values = READ(OUT, w, 0, coordinate);
#if VEC > 1
        if (!any(values != values)) continue;
#endif
        float lanes[VEC];
        VSTORE(VEC, values, lanes);
        _Pragma("nounroll") for (int lane = 0; lane < coordinate.lanes; lane++) {
            if (lanes[lane] == lanes[lane]) continue;
            long at[5], rest = coordinate.index + lane;
            _Pragma("nounroll") for (int i = 0; i < 5; i++) {
                const int axis = order >> 4 * i & 15;
                at[axis] = rest % shape.lengths[axis];
                rest /= shape.lengths[axis];
            }
            const long offset = offset_of(&shape.w, at);
            float value = alpha * sum_element(&shape, at, x, y);
            if (old_buffer) value += beta * LOAD(OUT, 1, AT(STORAGE(OUT), old) + offset);
            STORE(OUT, 1, value, AT(STORAGE(OUT), w) + offset);
        }
    }
}
