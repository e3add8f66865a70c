// Compares each lower bound with its error, and turns the flags round if one falls short. See guard.rs.
// A work-item takes `run` elements of a row.
KERNEL(GROUP_SIZE)
winograd_judge(BUFFER_OFFSET(measures), long point_stride, long rows, long pitch, int length, Divisor row_items,
               int run, float allowance, float root_of_k, BUFFER_OFFSET(flags)) {
    index_t row = GLOBAL_ID;
    const int first = divmod(&row, row_items) * run, end = row < rows ? first + min(run, length - first) : 0;
    global const float *lower = AT(float, measures) + row * pitch, *squared_error = lower + point_stride;
    const float from_range = root_of_k * ERROR_OF_RANGE(flags);
    bool holds = true;
    for (int i = first; i < end; i++) {
        const float allowed = allowance * lower[i];
        const float squared = squared_error[i] == 0.0f ? 0.0f : squared_error[i] + from_range * from_range;
        holds &= (squared <= allowed * allowed) & (squared <= FLT_MAX);
    }
    if (!holds) AT(int, flags)[0] = 1, AT(int, flags)[1] = 0;
}

#if IN_HALVES
KERNEL(GROUP_SIZE) winograd_clear_bounds(BUFFER_OFFSET(flags)) {
    if (ITEM < 2) BOUND(flags, ITEM) = 0;
}
#endif
