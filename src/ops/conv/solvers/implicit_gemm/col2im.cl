// col2im: adds up, for each element of a data gradient, the terms of the taps that reach it, and runs the epilogue.
// A work-item takes RUN elements. Compile time: THREADS, RUN.
typedef struct {
    Divisor length, stride;
    long outputs, filter, pad;
    long tap_stride, output_stride, x_stride;  // the first two are in the shares
} Axis;

typedef struct {
    Axis axes[3];
    Divisor channels;
    long channel_stride, image_stride, x_channel_stride, x_image_stride, count, positions;
} Shape;

// The taps that reach one position of an axis: each is a stride beyond the last, and comes from the output before.
typedef struct {
    index_t offset, step, count;
} Reach;

INLINE Reach reach_of(const Axis *axis, index_t position) {
    const index_t stride = axis->stride.value;
    index_t output = position + (index_t)axis->pad;
    index_t tap = divmod(&output, axis->stride);
    const index_t beyond = max(output - ((index_t)axis->outputs - 1), (index_t)0);
    output -= beyond, tap += beyond * stride;
    const index_t taps = quotient(max((index_t)axis->filter - tap + stride - 1, (index_t)0), axis->stride);
    const Reach reach = {taps > 0 ? tap * (index_t)axis->tap_stride + output * (index_t)axis->output_stride : 0,
                         stride * axis->tap_stride - axis->output_stride, min(taps, output + 1)};
    return reach;
}

KERNEL(THREADS) col2im(Shape shape, BUFFER_OFFSET(shares), EPILOGUE_PARAMETERS) {
    const Epilogue epilogue = EPILOGUE;
    const index_t first = GLOBAL_ID * RUN;
    _Pragma("nounroll") for (index_t element = first; element < first + RUN && element < shape.count; element++) {
        index_t image = element, offset = 0;
        Reach reach[3];
        UNROLL for (int axis = 2; axis >= 0; axis--) {
            const index_t position = divmod(&image, shape.axes[axis].length);
            reach[axis] = reach_of(shape.axes + axis, position);
            offset += position * (index_t)shape.axes[axis].x_stride;
        }
        const index_t pixel = element - image * (index_t)shape.positions, channel = divmod(&image, shape.channels);
        const index_t plane = image * (index_t)shape.image_stride + channel * (index_t)shape.channel_stride;
        global const float *own = AT(float, shares) + (plane + reach[0].offset + reach[1].offset + reach[2].offset);
        float sum = 0.0f;
        _Pragma("nounroll") for (index_t slab = 0; slab < reach[0].count; slab++)
            _Pragma("nounroll") for (index_t row = 0; row < reach[1].count; row++)
                _Pragma("unroll 4") for (index_t column = 0; column < reach[2].count; column++)
                    sum += own[slab * reach[0].step + row * reach[1].step + column * reach[2].step];
        offset += image * (index_t)shape.x_image_stride + channel * (index_t)shape.x_channel_stride;
        finish_one(&epilogue, sum, offset, channel, pixel);
    }
}
