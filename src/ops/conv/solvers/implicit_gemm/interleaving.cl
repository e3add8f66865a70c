// Interleaves the phases of a strided data gradient, and finishes them through the epilogue.
// Compile time: THREADS; PHASE, their type; PLANES, which a work-item has a part in.
typedef struct {
    Divisor vectors, channels;  // in a plane, and in an image
    Divisor lengths[3], strides[3];
    long phase_strides[3], phase_plane, phase_size;
    long channel_stride, image_stride, planes;
    ulong reached;  // a bit for each phase that has taps; only those are stored
} Shape;

// Where the element at `position` of a plane lies among the phases of the first plane; -1 if no tap reaches it.
INLINE index_t source_of(const Shape *shape, index_t position) {
    index_t source = 0;
    int phase = 0, phases = 1;
    UNROLL for (int axis = 2; axis >= 0; axis--) {
        index_t along = divmod(&position, shape->lengths[axis]);
        phase += phases * (int)divmod(&along, shape->strides[axis]);
        phases *= (int)shape->strides[axis].value;
        source += along * (index_t)shape->phase_strides[axis];
    }
    const index_t earlier = popcount(shape->reached & ((1UL << phase) - 1));
    return shape->reached >> phase & 1 ? source + earlier * (index_t)shape->phase_size : -1;
}

INLINE index_t plane_offset(const Shape *shape, index_t image, index_t channel) {
    return image * (index_t)shape->image_stride + channel * (index_t)shape->channel_stride;
}

#if DEVICE_CPU
// A work-item takes whole planes, a row at a time. With a stride of 2, a row alternates between two phases.
KERNEL(THREADS) interleave(Shape shape, BUFFER_OFFSET(phases), EPILOGUE_PARAMETERS) {
    const Epilogue epilogue = EPILOGUE;
    const index_t width = shape.lengths[2].value, stride = shape.strides[2].value;
    const index_t positions = shape.lengths[0].value * shape.lengths[1].value * width;
    const index_t first_plane = GLOBAL_ID * PLANES, end = min(first_plane + PLANES, (index_t)shape.planes);
    const index_t woven = OUT_VEC == 8 && stride == 2 ? width / 8 * 8 : 0;
    for (index_t number = first_plane; number < end; number++) {
        index_t image = number;
        const index_t channel = divmod(&image, shape.channels), start = plane_offset(&shape, image, channel);
        global const STORAGE(PHASE) *plane = AT(STORAGE(PHASE), phases) + number * (index_t)shape.phase_plane;
        for (index_t row = 0; row < positions; row += width) {
#if OUT_VEC == 8
            const index_t even = source_of(&shape, row), odd = source_of(&shape, row + 1);
            _Pragma("nounroll") for (index_t column = 0; column < woven; column += 8) {
                float8 values;
                values.even = even < 0 ? (float4)0.0f : LOAD(PHASE, 4, plane + even + (column >> 1));
                values.odd = odd < 0 ? (float4)0.0f : LOAD(PHASE, 4, plane + odd + (column >> 1));
                finish(&epilogue, values, start + row + column, channel, row + column);
            }
#endif
            for (index_t first = woven; first < min(woven + stride, width); first++) {
                const index_t source = source_of(&shape, row + first);
                _Pragma("nounroll") for (index_t column = first, i = 0; column < width; column += stride, i++)
                    finish_one(&epilogue, source < 0 ? 0.0f : LOAD(PHASE, 1, plane + source + i), start + row + column, channel,
                               row + column);
            }
        }
    }
}
#else
#define BATCH 4  // planes whose loads are in flight together

// A work-item takes one vector of a plane, works out where its elements lie, and does the same vector of each plane.
KERNEL(THREADS) interleave(Shape shape, BUFFER_OFFSET(phases), EPILOGUE_PARAMETERS) {
    const Epilogue epilogue = EPILOGUE;
    index_t first_plane = GLOBAL_ID;
    const index_t position = divmod(&first_plane, shape.vectors) * OUT_VEC;
    first_plane *= PLANES;
    index_t sources[OUT_VEC];
    UNROLL for (int lane = 0; lane < OUT_VEC; lane++) sources[lane] = source_of(&shape, position + lane);
    _Pragma("nounroll") for (int done = 0; done < PLANES; done += BATCH) {
        float values[BATCH][OUT_VEC];
        UNROLL for (int i = 0; i < BATCH; i++) {
            const index_t number = min(first_plane + done + i, (index_t)shape.planes - 1);
            global const STORAGE(PHASE) *plane = AT(STORAGE(PHASE), phases) + number * (index_t)shape.phase_plane;
            UNROLL for (int lane = 0; lane < OUT_VEC; lane++) values[i][lane] = LOAD(PHASE, 1, plane + max(sources[lane], (index_t)0));
        }
        UNROLL for (int i = 0; i < BATCH; i++) {
            index_t image = first_plane + done + i;
            if (image >= shape.planes) return;
            UNROLL for (int lane = 0; lane < OUT_VEC; lane++) if (sources[lane] < 0) values[i][lane] = 0.0f;
            const index_t channel = divmod(&image, shape.channels);
            const index_t offset = plane_offset(&shape, image, channel) + position;
            finish(&epilogue, VLOAD(OUT_VEC, values[i]), offset, channel, position);
        }
    }
}
#endif
