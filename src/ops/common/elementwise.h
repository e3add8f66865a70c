// The loop of a kernel that computes each element by itself, over up to four tensors with any strides.
//     KERNEL(GROUP_SIZE) twice(Walk walk, PLACE(y), PLACE(x)) {
//         FOR_EACH_VECTOR(walk, at) STORE(DATA, VEC, 2.0f * READ(DATA, x, 1, at), AT(STORAGE(DATA), y) + at.of[0]);
//     }
// Compile time, set by elementwise.rs: GROUP_SIZE, VEC, RUN, and REPEATED (bit i: tensor i is constant in a vector).
// The walk counts vectors. Tensor 0 is the output.
typedef FLOATS(VEC) floatv;

#define READ(T, name, i, at) \
    (REPEATED >> (i) & 1 ? (floatv)LOAD(T, 1, AT(STORAGE(T), name) + at.of[i]) : LOAD(T, VEC, AT(STORAGE(T), name) + at.of[i]))

#if DEVICE_CPU
// A work-item takes RUN consecutive vectors, and divides only at the start of each row.
typedef struct {
    index_t index, end, row_end;
} Cursor;

INLINE Cursor first_cursor(const Walk *walk) {
    const index_t index = (index_t)get_global_id(0) * RUN;
    const Cursor cursor = {index, min(index + RUN, (index_t)walk->count), index};
    return cursor;
}

INLINE bool next_row(const Walk *walk, Cursor *cursor) {
    index_t row = cursor->index;
    cursor->row_end = min(cursor->end, cursor->index - take_digit(&row, walk->lengths[0]) + (index_t)walk->lengths[0].value);
    return cursor->index < cursor->end;
}

INLINE Offsets next_in_row(const Walk *walk, Offsets at) {
    UNROLL for (int i = 0; i < WALK_OPERANDS; i++) at.of[i] += (index_t)walk->strides[i][0];
    return at;
}

#define FOR_EACH_VECTOR(walk, at)                                         \
    for (Cursor cursor = first_cursor(&walk); next_row(&walk, &cursor);) \
        for (Offsets at = walk_to(&walk, cursor.index); cursor.index < cursor.row_end; cursor.index++, at = next_in_row(&walk, at))
#else
#define FOR_EACH_VECTOR(walk, at)                          \
    const index_t vector_index = (index_t)get_global_id(0); \
    if (vector_index >= (index_t)walk.count) return;       \
    const Offsets at = walk_to(&walk, vector_index);
#endif
