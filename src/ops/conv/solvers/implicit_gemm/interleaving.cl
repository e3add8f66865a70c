// Weaves the phases of a strided data gradient together, and finishes them through the epilogue. A work-item takes one
// vector of a plane, works out where its elements lie among the phases, and then does the same vector of PLANES planes.
// Compile time: THREADS, PLANES.
typedef struct {
    Divisor vectors, channels;  // in a plane, and in an image
    Divisor lengths[3], strides[3];
    long phase_strides[3], phase_plane, phase_size;
    long channel_stride, image_stride, planes;
    ulong reached;  // a bit for each phase that has taps; only those are stored
} Weave;

KERNEL(THREADS) interleave(Weave weave, PLACE(phases), EPILOGUE_PARAMETERS) {
    const Epilogue epilogue = EPILOGUE;
    index_t first_plane = get_global_id(0);
    const index_t position = take_digit(&first_plane, weave.vectors) * OUT_VEC;
    first_plane *= PLANES;
    index_t sources[OUT_VEC];
    UNROLL for (int lane = 0; lane < OUT_VEC; lane++) {
        index_t rest = position + lane, source = 0;
        int phase = 0, phases = 1;
        UNROLL for (int axis = 2; axis >= 0; axis--) {
            index_t along = take_digit(&rest, weave.lengths[axis]);
            phase += phases * (int)take_digit(&along, weave.strides[axis]);
            phases *= (int)weave.strides[axis].value;
            source += along * (index_t)weave.phase_strides[axis];
        }
        const index_t earlier = popcount(weave.reached & ((1UL << phase) - 1));
        sources[lane] = weave.reached >> phase & 1 ? source + earlier * (index_t)weave.phase_size : -1;
    }
    _Pragma("unroll 2") for (int done = 0; done < PLANES; done++) {
        index_t image = first_plane + done;
        if (image >= weave.planes) return;
        global const float *plane = AT(float, phases) + image * (index_t)weave.phase_plane;
        float values[OUT_VEC];
        UNROLL for (int lane = 0; lane < OUT_VEC; lane++) values[lane] =
            sources[lane] < 0 ? 0.0f : plane[sources[lane]];
        const index_t channel = take_digit(&image, weave.channels);
        const index_t offset = image * (index_t)weave.image_stride + channel * (index_t)weave.channel_stride + position;
        finish(&epilogue, VLOAD(OUT_VEC, values), offset, channel, position);
    }
}
