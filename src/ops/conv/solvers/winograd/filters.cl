// Winograd's F(2x2, 3x3): the transforms of the filters (see images.cl). Each point's matrix has a row for each output
// channel, padded to whole lanes of input channels.
//   Gt = 1  1/2  1/2  0
//        0  1/2 -1/2  0
//        0  1/2  1/2  1
// Compile time: LANES, GROUP_SIZE.
typedef struct {
    Divisor row_lanes;
    Strides stride;
    index_t inputs, count, run, point_stride, is_flipped;
} Filters;

#define EACH_LANE(index) \
    for (index_t index = get_global_id(0) * f.run, end = min(index + f.run, f.count); index < end; index++)

INLINE index_t tap_at(const Filters *f, index_t output, index_t input, int row, int column) {
    if (f->is_flipped) row = 2 - row, column = 2 - column;
    return output * f->stride.image + input * f->stride.channel + row * f->stride.row + column * f->stride.column;
}

#define SPREAD(v) {v[0], 0.5f * (v[0] + v[2] + v[1]), 0.5f * (v[0] + v[2] - v[1]), v[2]}
#define GATHER(v) {v[0] + 0.5f * (v[1] + v[2]), 0.5f * (v[1] - v[2]), 0.5f * (v[1] + v[2]) + v[3]}

KERNEL(GROUP_SIZE) winograd_spread_filters(Filters f, Input w, PLACE(points)) {
    EACH_LANE(index) {
        index_t output = index;
        const index_t input = take_digit(&output, f.row_lanes) * LANES;
        Lane columns[4][3];
        UNROLL for (int i = 0; i < 3; i++) {
            Lane line[3];
            UNROLL for (int j = 0; j < 3; j++) {
                Lanes lanes;
                const Input tap = w + tap_at(&f, output, 0, i, j);
                UNROLL for (int l = 0; l < LANES; l++)
                    lanes.each[l] = tap[min(input + l, f.inputs - 1) * f.stride.channel];
                line[j] = lanes.whole;
            }
            const Lane spread[4] = SPREAD(line);
            UNROLL for (int j = 0; j < 4; j++) columns[j][i] = spread[j];
        }
        UNROLL for (int j = 0; j < 4; j++) {
            const Lane spread[4] = SPREAD(columns[j]);
            UNROLL for (int i = 0; i < 4; i++)
                STORE(f32, LANES, spread[i], AT(float, points) + (index * LANES + (4 * i + j) * f.point_stride));
        }
    }
}

KERNEL(GROUP_SIZE) winograd_gather_filters(Filters f, PLACE(points), EPILOGUE_PARAMETERS) {
    const Epilogue epilogue = EPILOGUE;
    EACH_LANE(index) {
        index_t output = index;
        const index_t input = take_digit(&output, f.row_lanes) * LANES;
        Lane rows[3][4];
        UNROLL for (int j = 0; j < 4; j++) {
            Lane column[4];
            UNROLL for (int i = 0; i < 4; i++)
                column[i] = LOAD(f32, LANES, AT(float, points) + (index * LANES + (4 * i + j) * f.point_stride));
            const Lane gathered[3] = GATHER(column);
            UNROLL for (int i = 0; i < 3; i++) rows[i][j] = gathered[i];
        }
        Lanes taps[9];
        UNROLL for (int i = 0; i < 3; i++) {
            const Lane gathered[3] = GATHER(rows[i]);
            UNROLL for (int j = 0; j < 3; j++) taps[3 * i + j].whole = gathered[j];
        }
        for (int l = 0; l < LANES && input + l < f.inputs; l++) {
            UNROLL for (int tap = 0; tap < 9; tap++)
                finish_one(&epilogue, taps[tap].each[l], tap_at(&f, output, input + l, tap / 3, tap % 3), 0, 0);
        }
    }
}
