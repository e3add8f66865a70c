// Adds slices of dy to the slices of dx that index tensors name, in a fixed order. Each slice of dy first gets its
// target's offset, and then a link to the next with that target. The first of each chain adds up the rest.
#define NOWHERE -1L

#if STAGE == 0
// For one index tensor. Compile time: INDEX, its C type.
KERNEL(GROUP_SIZE)
scatter_locate(int count, BUFFER_OFFSET(index), long index_stride, long length, long stride, int is_first,
               BUFFER_OFFSET(targets), BUFFER_OFFSET(error)) {
    const int i = GLOBAL_ID;
    if (i >= count) return;
    const long given = AT(INDEX, index)[i * index_stride], before = is_first ? 0 : AT(long, targets)[i];
    const bool is_inside = given >= -length && given < length;
    AT(long, targets)
    [i] = is_inside && before != NOWHERE ? before + (given < 0 ? given + length : given) * stride : NOWHERE;
    if (!is_inside && error_buffer) *AT(int, error) = -1;
}

// A link's x is the next slice, or `count`. Its y says whether this is a chain's first.
KERNEL(GROUP_SIZE) scatter_link(int count, BUFFER_OFFSET(targets), BUFFER_OFFSET(links)) {
    const int i = GLOBAL_ID;
    if (i >= count) return;
    global const long *targets = AT(long, targets);
    const long own = targets[i];
    int next = i + 1, earlier = i - 1;
    while (next < count && targets[next] != own) next++;
    while (earlier >= 0 && targets[earlier] != own) earlier--;
    AT(int2, links)[i] = (int2)(next, earlier < 0 && own != NOWHERE);
}
#else
// On elementwise.h, with rows that lie within a slice. The third operand's offset is the slice's number.
KERNEL(GROUP_SIZE)
scatter_add(TensorIterator iterator, BUFFER_OFFSET(dy), BUFFER_OFFSET(dx), BUFFER_OFFSET(targets), BUFFER_OFFSET(links),
            int count, long slice_stride) {
    FOR_EACH_VECTOR(iterator, at) {
        const int first = at.of[2];
        if (!AT(int2, links)[first].y) continue;
        global STORAGE(DATA) *to = AT(STORAGE(DATA), dx) + AT(long, targets)[first];
        floatv sum = JOIN(read_, DATA)(to, 1, at);
        for (int slice = first; slice < count; slice = AT(int2, links)[slice].x)
            sum += JOIN(read_, DATA)(AT(STORAGE(DATA), dy) + (slice - first) * slice_stride, 0, at);
        JOIN(write_, DATA)(to, 1, at, sum);
    }
}
#endif
