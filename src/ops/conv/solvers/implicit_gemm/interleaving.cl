// Weaves the phases of a strided data gradient together, and finishes them through the epilogue.
// Compile time: THREADS; PLANES, which a work-item has a part in.
typedef struct {
    Divisor vectors, channels;  // in a plane, and in an image
    Divisor lengths[3], strides[3];
    long phase_strides[3], phase_plane, phase_size;
    long channel_stride, image_stride, planes;
    ulong reached;  // a bit for each phase that has taps; only those are stored
} Weave;

// Where the element at `position` of a plane lies among the phases of the first plane; -1 if no tap reaches it.
INLINE index_t source_of(const Weave *weave, index_t position) {
    index_t source = 0;
    int phase = 0, phases = 1;
    UNROLL for (int axis = 2; axis >= 0; axis--) {
        index_t along = take_digit(&position, weave->lengths[axis]);
        phase += phases * (int)take_digit(&along, weave->strides[axis]);
        phases *= (int)weave->strides[axis].value;
        source += along * (index_t)weave->phase_strides[axis];
    }
    const index_t earlier = popcount(weave->reached & ((1UL << phase) - 1));
    return weave->reached >> phase & 1 ? source + earlier * (index_t)weave->phase_size : -1;
}

INLINE index_t plane_offset(const Weave *weave, index_t image, index_t channel) {
    return image * (index_t)weave->image_stride + channel * (index_t)weave->channel_stride;
}

#if DEVICE_CPU
// A work-item takes whole planes, a row at a time. With a stride of 2, a row is the elements of two phases in turns.
KERNEL(THREADS) interleave(Weave weave, PLACE(phases), EPILOGUE_PARAMETERS) {
    const Epilogue epilogue = EPILOGUE;
    const index_t width = weave.lengths[2].value, stride = weave.strides[2].value;
    const index_t positions = weave.lengths[0].value * weave.lengths[1].value * width;
    const index_t first_plane = GLOBAL_ID * PLANES, end = min(first_plane + PLANES, (index_t)weave.planes);
    const index_t woven = OUT_VEC == 8 && stride == 2 ? width / 8 * 8 : 0;
    for (index_t number = first_plane; number < end; number++) {
        index_t image = number;
        const index_t channel = take_digit(&image, weave.channels), start = plane_offset(&weave, image, channel);
        global const float *plane = AT(float, phases) + number * (index_t)weave.phase_plane;
        for (index_t row = 0; row < positions; row += width) {
#if OUT_VEC == 8
            const index_t even = source_of(&weave, row), odd = source_of(&weave, row + 1);
            _Pragma("nounroll") for (index_t column = 0; column < woven; column += 8) {
                float8 values;
                values.even = even < 0 ? (float4)0.0f : LOAD(f32, 4, plane + even + (column >> 1));
                values.odd = odd < 0 ? (float4)0.0f : LOAD(f32, 4, plane + odd + (column >> 1));
                finish(&epilogue, values, start + row + column, channel, row + column);
            }
#endif
            for (index_t first = woven; first < min(woven + stride, width); first++) {
                const index_t source = source_of(&weave, row + first);
                _Pragma("nounroll") for (index_t column = first, i = 0; column < width; column += stride, i++)
                    finish_one(&epilogue, source < 0 ? 0.0f : plane[source + i], start + row + column, channel,
                               row + column);
            }
        }
    }
}
#else
#define BATCH 4  // planes whose loads are in flight together

// A work-item takes one vector of a plane, works out where its elements lie, and does the same vector of each plane.
KERNEL(THREADS) interleave(Weave weave, PLACE(phases), EPILOGUE_PARAMETERS) {
    const Epilogue epilogue = EPILOGUE;
    index_t first_plane = GLOBAL_ID;
    const index_t position = take_digit(&first_plane, weave.vectors) * OUT_VEC;
    first_plane *= PLANES;
    index_t sources[OUT_VEC];
    UNROLL for (int lane = 0; lane < OUT_VEC; lane++) sources[lane] = source_of(&weave, position + lane);
    _Pragma("nounroll") for (int done = 0; done < PLANES; done += BATCH) {
        float values[BATCH][OUT_VEC];
        UNROLL for (int i = 0; i < BATCH; i++) {
            const index_t number = min(first_plane + done + i, (index_t)weave.planes - 1);
            global const float *plane = AT(float, phases) + number * (index_t)weave.phase_plane;
            UNROLL for (int lane = 0; lane < OUT_VEC; lane++) values[i][lane] = plane[max(sources[lane], (index_t)0)];
        }
        UNROLL for (int i = 0; i < BATCH; i++) {
            index_t image = first_plane + done + i;
            if (image >= weave.planes) return;
            UNROLL for (int lane = 0; lane < OUT_VEC; lane++) if (sources[lane] < 0) values[i][lane] = 0.0f;
            const index_t channel = take_digit(&image, weave.channels);
            const index_t offset = plane_offset(&weave, image, channel) + position;
            finish(&epilogue, VLOAD(OUT_VEC, values[i]), offset, channel, position);
        }
    }
}
#endif
