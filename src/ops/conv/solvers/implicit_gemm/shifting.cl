// im2col along the rows alone, for floats: each row becomes what its first tap reads, then what its second does, and so
// on, with zeros for the padding. Compile time: THREADS, and VEC, which divides the outputs in a row.
typedef struct {
    long input, filter, pad, stride, dilation;
    long pitch;  // of the source's elements
} Axis;

KERNEL(THREADS)
shift_rows(TensorIterator rows, Divisor vectors, Axis axis, BUFFER_OFFSET(to), global const float *from) {
    index_t row = GLOBAL_ID;
    const index_t first = VEC * divmod(&row, vectors);
    if (row >= rows.count) return;
    const Offsets at = offsets_at(&rows, row);
    for (index_t tap = 0; tap < (index_t)axis.filter; tap++) {
        float values[VEC];
    UNROLL for (int i = 0; i < VEC; i++) {
            const index_t column = (first + i) * (index_t)axis.stride + tap * (index_t)axis.dilation - (index_t)axis.pad;
            const index_t nearest = clamp(column, (index_t)0, (index_t)axis.input - 1);
            const float value = from[at.of[1] + nearest * (index_t)axis.pitch];
            values[i] = column == nearest ? value : 0.0f;
        }
        STORE(f32, VEC, VLOAD(VEC, values), AT(float, to) + (at.of[0] + tap * VEC * (index_t)vectors.value + first));
    }
}
