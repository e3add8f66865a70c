// Weaves the phases of a strided data gradient together, and finishes them through the epilogue. A work-item takes one
// vector of a plane, works out where its elements lie among the phases, and then does the same vector of PLANES planes.
// Compile time: THREADS, PLANES.
#define BATCH 4  // planes whose loads are in flight together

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
            const index_t plane = image * (index_t)weave.image_stride + channel * (index_t)weave.channel_stride;
            finish(&epilogue, VLOAD(OUT_VEC, values[i]), plane + position, channel, position);
        }
    }
}
