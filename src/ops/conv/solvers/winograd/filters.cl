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

KERNEL(GROUP_SIZE)
winograd_spread_filters(Filters f, Input w, BUFFER_OFFSET(points), BUFFER_OFFSET(measures), long measure_stride) {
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
        SPREAD_COLUMNS(rows, FILTER, spread_filter, index * LANES, f.point_stride)
        store_extremes(AT(float, measures) + index * LANES, measure_stride, least, peak, FILTER * FILTER);
    }
}

#if FILTER == 3 || IS_1D
KERNEL(GROUP_SIZE) winograd_gather_filters(Filters f, BUFFER_OFFSET(skip), BUFFER_OFFSET(points), EPILOGUE_PARAMETERS) {
    RETURN_IF_SET(skip);
    const Epilogue epilogue = EPILOGUE;
    EACH_LANE(index) {
        index_t output = index;
        const index_t input = divmod(&output, f.row_lanes) * LANES;
        Lane rows[FILTER][SIDE], taps[FILTER * FILTER];
        GATHER_COLUMNS(rows, FILTER, gather_filter, index * LANES, f.point_stride)
        UNROLL for (int i = 0; i < FILTER; i++) gather_filter(rows[i], taps + FILTER * i);
        for (int l = 0; l < LANES && input + l < f.inputs; l++) {
            UNROLL for (int tap = 0; tap < FILTER * FILTER; tap++)
                finish_one(&epilogue, ((const float *)(taps + tap))[l], tap_at(&f, output, input + l, tap / FILTER, tap % FILTER),
                           0, 0);
        }
    }
}
#endif
