// Winograd's transforms of the filters. Each point's matrix has a row for each output channel, padded to whole lanes
// of input channels.
// Compile time: LANES, GROUP_SIZE, and those of transforms.h.
typedef struct {
    Divisor row_lanes;
    Strides stride;
    index_t inputs, count, run, point_stride, is_flipped;
} Filters;

#define EACH_LANE(index) \
    for (index_t index = GLOBAL_ID * f.run, end = min(index + f.run, f.count); index < end; index++)

INLINE index_t tap_at(const Filters *f, index_t output, index_t input, int row, int column) {
    if (f->is_flipped) row = FILTER - 1 - row, column = FILTER - 1 - column;
    return output * f->stride.image + input * f->stride.channel + row * f->stride.row + column * f->stride.column;
}

// Stores the points, the measures, or both. Gives the work-item's peak.
INLINE Lane spread_filters(const Filters f, Input w, BUFFER_OFFSET(points), float scale, global float *measures,
                           long measure_stride, const bool spreads, const bool is_measuring) {
    Lane largest = 0.0f;
    EACH_LANE(index) {
        index_t output = index;
        const index_t input = divmod(&output, f.row_lanes) * LANES;
        Lane rows[FILTER][SIDE], least = INFINITY, peak = 0.0f;
    UNROLL for (int i = 0; i < FILTER; i++) {
            Lane line[FILTER];
            UNROLL for (int j = 0; j < FILTER; j++) {
                Lanes lanes;
                const Input tap = w + tap_at(&f, output, 0, i, j);
                UNROLL for (int l = 0; l < LANES; l++)
                    lanes.each[l] = tap[min(input + l, f.inputs - 1) * f.stride.channel];
                line[j] = lanes.whole;
                least = smaller(least, magnitude(line[j])), peak = larger(peak, magnitude(line[j]));
            }
            spread_filter(line, rows[i]);
        }
        // Rows of halves are whole runs, so the index will do for K.
        const Halves halves = {scale, index, 1};
        if (spreads) SPREAD_COLUMNS(rows, FILTER, spread_filter, index * LANES, f.point_stride, halves)
        if (is_measuring) store_extremes(measures + index * LANES, measure_stride, least, peak, FILTER * FILTER);
        largest = larger(largest, peak);
    }
    return largest;
}

// Floats are transformed as they are measured. Halves must wait for their scale.
KERNEL(GROUP_SIZE)
winograd_measure_filters(Filters f, Input w, BUFFER_OFFSET(points), BUFFER_OFFSET(flags), BUFFER_OFFSET(measures), long measure_stride) {
    const Lane peak = spread_filters(f, w, points_buffer, points_offset, 1.0f, AT(float, measures), measure_stride, !IN_HALVES, true);
    RAISE_BOUND(flags, 1, FILTER_GAIN * peak);
}

#if IN_HALVES
KERNEL(GROUP_SIZE) winograd_spread_filters(Filters f, Input w, BUFFER_OFFSET(points), BUFFER_OFFSET(skip)) {
    RETURN_IF_SET(skip);
    spread_filters(f, w, points_buffer, points_offset, SCALE_OF(skip, 1), 0, 0, true, false);
}
#endif

#if FILTER == 3 || IS_1D
#define TAPS (FILTER * FILTER)

INLINE void write_tap(const Epilogue *e, const Filters *f, float value, index_t index, int lane, int tap) {
    const index_t input = divmod(&index, f->row_lanes) * LANES + lane;
    if (input < f->inputs) finish_one(e, value, tap_at(f, index, input, tap / FILTER, tap % FILTER), 0, 0);
}

KERNEL(GROUP_SIZE) winograd_gather_filters(Filters f, BUFFER_OFFSET(skip), BUFFER_OFFSET(points), EPILOGUE_PARAMETERS) {
    RETURN_IF_SET(skip);
    const Epilogue epilogue = EPILOGUE;
    const float unscale = UNSCALE(skip);
#if !DEVICE_CPU
    local float staged[GROUP_SIZE * TAPS];
#endif
    EACH_LANE(index) {
        Lane rows[FILTER][SIDE], taps[TAPS];
        GATHER_COLUMNS(rows, FILTER, gather_filter, index * LANES, f.point_stride)
        UNROLL for (int i = 0; i < FILTER; i++) gather_filter(rows[i], taps + FILTER * i);
#if DEVICE_CPU
        for (int l = 0; l < LANES; l++)
            UNROLL for (int tap = 0; tap < TAPS; tap++) write_tap(&epilogue, &f, unscale * ((const float *)(taps + tap))[l], index, l, tap);
#else
        UNROLL for (int tap = 0; tap < TAPS; tap++) staged[ITEM * TAPS + tap] = unscale * taps[tap];
#endif
    }
#if !DEVICE_CPU
    // Neighbouring work-items store neighbours in memory: taps, or with channels last, channels.
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < TAPS; i++) {
        const uint at = f.stride.column == 1 ? i * GROUP_SIZE + ITEM : ITEM * TAPS + i;
        const index_t index = GROUP_ID * GROUP_SIZE + at / TAPS;
        if (index < f.count) write_tap(&epilogue, &f, staged[at], index, 0, at % TAPS);
    }
#endif
}
#endif
