// The loop of a kernel that computes each element by itself, over up to four tensors with any strides.
//     KERNEL(GROUP_SIZE) twice(TensorIterator iterator, BUFFER_OFFSET(y), BUFFER_OFFSET(x)) {
//         FOR_EACH_VECTOR(iterator, at) WRITE(DATA, y, 0, at, 2.0f * READ(DATA, x, 1, at));
//     }
// at.of[i] is the offset of the vector's first element in tensor i. Tensor 0 is the output.
// Compile time, set by elementwise.rs: GROUP_SIZE, VEC, and
//   RUN        on a CPU, the elements of one work-item
//   RAGGED     a vector may be cut short, or on a GPU run on into the next row
//   REPEATED   on a GPU, bit i: tensor i is constant in a vector
//   GATHERED   on a GPU, bit i: tensor i is read lane by lane
//   SHORT_ROWS on a GPU, a vector may lie in more than two rows
typedef FLOATS(VEC) floatv;

typedef struct {
    const TensorIterator *iterator;
    index_t index;  // of the first element, in the output's memory order
    index_t of[ITERATOR_OPERANDS];
    index_t step[ITERATOR_OPERANDS];  // from lane to lane
    index_t jump[ITERATOR_OPERANDS];  // what a lane in the next row adds to that
    int lanes, lanes_in_row;
    bool whole;
} Coordinate;

INLINE Coordinate coordinate_at(const TensorIterator *iterator, index_t index) {
    const Offsets offsets = offsets_at(iterator, index);
    Coordinate at = {.iterator = iterator, .index = index, .lanes = VEC, .lanes_in_row = VEC, .whole = true};
    UNROLL for (int i = 0; i < ITERATOR_OPERANDS; i++) at.of[i] = offsets.of[i], at.step[i] = (index_t)iterator->strides[i][0];
    return at;
}

INLINE index_t row_end(const TensorIterator *iterator, index_t index) {
    if (ITERATOR_RANK == 1) return (index_t)iterator->count;
    return (quotient(index, iterator->lengths[0]) + 1) * (index_t)iterator->lengths[0].value;
}

#if DEVICE_CPU
#define IS_REPEATED(i, at) (at.step[i] == 0)
#define IS_CONTIGUOUS(i, at) (!RAGGED || (at.whole && at.step[i] == 1))
#define FOR_EACH_LANE(lane, at) _Pragma("nounroll") for (int lane = 0; lane < at.lanes; lane++)
#define LANE_OFFSET(i, at, lane) (at.of[i] + lane * at.step[i])

// A work-item takes RUN consecutive elements, and divides only at the start of each row.
typedef struct {
    index_t index, end, row_end;
} Cursor;

INLINE Cursor first_cursor(const TensorIterator *iterator) {
    const index_t index = (index_t)GLOBAL_ID * RUN;
    const Cursor cursor = {index, min(index + RUN, (index_t)iterator->count), index};
    return cursor;
}

INLINE bool next_row(const TensorIterator *iterator, Cursor *cursor) {
    cursor->index = cursor->row_end;
    cursor->row_end = min(cursor->end, row_end(iterator, cursor->index));
    return cursor->index < cursor->end;
}

INLINE bool is_in_row(const Cursor *cursor, Coordinate *at) {
    if (RAGGED) at->lanes = (int)min(cursor->row_end - cursor->index, (index_t)VEC), at->whole = at->lanes == VEC;
    return cursor->index < cursor->row_end;
}

INLINE void next_in_row(Cursor *cursor, Coordinate *at) {
    at->index = cursor->index += VEC;
    UNROLL for (int i = 0; i < ITERATOR_OPERANDS; i++) at->of[i] += VEC * at->step[i];
}

#define FOR_EACH_VECTOR(iterator, at)                                        \
    for (Cursor cursor = first_cursor(&iterator); next_row(&iterator, &cursor);) \
        for (Coordinate at = coordinate_at(&iterator, cursor.index); is_in_row(&cursor, &at); next_in_row(&cursor, &at))
#else
#define IS_REPEATED(i, at) (REPEATED >> (i) & 1)
#define IS_CONTIGUOUS(i, at) (at.whole && !(GATHERED >> (i) & 1))
#define FOR_EACH_LANE(lane, at) UNROLL for (int lane = 0; lane < VEC; lane++) if (at.whole || lane < at.lanes)
#define LANE_OFFSET(i, at, lane)                               \
    (SHORT_ROWS ? offsets_at(at.iterator, at.index + lane).of[i] \
                : at.of[i] + lane * at.step[i] + (lane < at.lanes_in_row ? 0 : at.jump[i]))

INLINE Coordinate ragged_coordinate_at(const TensorIterator *iterator, index_t index) {
    Coordinate at = coordinate_at(iterator, index);
    at.lanes = (int)min((index_t)iterator->count - index, (index_t)VEC);
    if (!GATHERED || SHORT_ROWS) return at;
    const index_t next_row = row_end(iterator, index);
    const Offsets next = offsets_at(iterator, min(next_row, (index_t)iterator->count - 1));
    at.lanes_in_row = (int)min(next_row - index, (index_t)VEC);
    UNROLL for (int i = 0; i < ITERATOR_OPERANDS; i++) at.jump[i] = next.of[i] - at.of[i] - at.lanes_in_row * at.step[i];
    return at;
}

// The body is compiled once for whole vectors and once for the last, so that no branch lies between the former's loads.
#define FOR_EACH_VECTOR(iterator, at)                                                          \
    const index_t first_index = (index_t)GLOBAL_ID * VEC;                           \
    if (first_index >= (index_t)iterator.count) return;                                        \
    Coordinate at = RAGGED ? ragged_coordinate_at(&iterator, first_index) : coordinate_at(&iterator, first_index);   \
    UNROLL for (int cut = 0; cut <= RAGGED; cut++) if ((at.whole = !cut) == (at.lanes == VEC))
#endif

#define VECTOR_ACCESSORS(T)                                                             \
    INLINE floatv read_##T(global const storage_##T *tensor, int i, Coordinate at) {          \
        if (IS_REPEATED(i, at)) return (floatv)LOAD(T, 1, tensor + at.of[i]);           \
        if (IS_CONTIGUOUS(i, at)) return LOAD(T, VEC, tensor + at.of[i]);               \
        float lanes[VEC] = {0};                                                         \
        FOR_EACH_LANE(lane, at) lanes[lane] = LOAD(T, 1, tensor + LANE_OFFSET(i, at, lane)); \
        return VLOAD(VEC, lanes);                                                       \
    }                                                                                   \
    INLINE void write_##T(global storage_##T *tensor, int i, Coordinate at, floatv value) {   \
        if (IS_CONTIGUOUS(i, at)) {                                                     \
            STORE(T, VEC, value, tensor + at.of[i]);                                    \
            return;                                                                     \
        }                                                                               \
        float lanes[VEC];                                                               \
        VSTORE(VEC, value, lanes);                                                      \
        FOR_EACH_LANE(lane, at) STORE(T, 1, lanes[lane], tensor + LANE_OFFSET(i, at, lane)); \
    }
VECTOR_ACCESSORS(f32)
VECTOR_ACCESSORS(f16)
VECTOR_ACCESSORS(bf16)
VECTOR_ACCESSORS(i8)
VECTOR_ACCESSORS(i32)
#if DEVICE_DOUBLE
VECTOR_ACCESSORS(f64)
#endif

#define READ(T, name, i, at) JOIN(read_, T)(AT(STORAGE(T), name), i, at)
#define WRITE(T, name, i, at, value) JOIN(write_, T)(AT(STORAGE(T), name), i, at, value)

// The output becomes value + beta * output. With beta 0 it is not read, so a NaN there does not survive.
#define ACCUMULATE(T, name, at, value, beta) \
    WRITE(T, name, 0, at, (beta) == 0.0f ? (value) : (value) + (beta) * READ(T, name, 0, at))
