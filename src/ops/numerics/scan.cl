// Looks for zeros, NaN and Inf in a tensor with any strides. Each work-item reports on its own share of the elements.
// Compile time: DATA, IS_DOUBLE, ITERATOR_RANK, INDEX_64, GROUP_SIZE.
typedef struct {
    float sum, absolute_sum, least, most;
    uint zeros, nans, infs;
} Findings;

KERNEL(GROUP_SIZE)
scan_numbers(TensorIterator iterator, global const STORAGE(DATA) *tensor, ulong offset, global Findings *reports) {
    const long item = get_global_id(0), items = get_global_size(0), run = (iterator.count + items - 1) / items;
    const long first = DEVICE_CPU ? item * run : item,
               end = DEVICE_CPU ? min(first + run, iterator.count) : iterator.count;
    Findings found = {0.0f, 0.0f, INFINITY, -INFINITY, 0, 0, 0};
    for (long index = first; index < end; index += DEVICE_CPU ? 1 : items) {
        global const STORAGE(DATA) *element = tensor + offset + offsets_at(&iterator, (index_t)index).of[0];
#if IS_DOUBLE
        const double value = *element;  // as a float, a large one would be Inf
#else
        const float value = LOAD(DATA, 1, element);
#endif
        found.sum += (float)value;
        found.absolute_sum += fabs((float)value);
        found.least = fmin(found.least, (float)value);
        found.most = fmax(found.most, (float)value);
        found.zeros |= value == 0;
        found.nans |= isnan(value) != 0;
        found.infs |= isinf(value) != 0;
    }
    reports[item] = found;
}
