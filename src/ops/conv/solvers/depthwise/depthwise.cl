// The depthwise kernels, on blocks.h, and on roll.h or sweep.h.
// Compile time: ROLLS; PACKED_FILTERS, if the filters of a lane's channels form one aligned run; SHARERS.

INLINE index_t tap_at(const Strides *filter, index_t channel, index_t input, index_t slab, int tap) {
    return channel * filter->channel + input * filter->image + slab * filter->depth + tap / FILTER_W * filter->row +
           tap % FILTER_W * filter->column;
}

#if !WEIGHTS
INLINE void read_taps(Lane taps[TAPS], Input w, const Strides *filter, index_t channel, index_t input, index_t slab) {
#if PACKED_FILTERS
    Lanes run[TAPS];
    UNROLL for (int i = 0; i < TAPS; i++) run[i].whole = LOAD(DATA, LANES, w + channel * TAPS + i * LANES);
#endif
    UNROLL for (int tap = 0; tap < TAPS; tap++) {
        Lanes lanes;
        UNROLL for (int i = 0; i < CHANNEL_LANES; i++) {
#if PACKED_FILTERS
            lanes.each[i] = run[(i * TAPS + tap) / LANES].each[(i * TAPS + tap) % LANES];
#else
            lanes.each[i] = LOAD(DATA, 1, w + tap_at(filter, channel + i, input, slab, tap));
#endif
        }
        taps[tap] = ALONG_CHANNELS ? lanes.whole : (Lane)lanes.each[0];
    }
}

KERNEL(GROUP_SIZE) depthwise(Shape s, Input source, Input w, EPILOGUE_PARAMETERS) {
    const Epilogue epilogue = EPILOGUE;
    const Share share = share_of(&s);
    const index_t copies = !SLABS ? 1 : BACKWARD ? s.outputs.value : s.inputs.value;
    index_t group = share.channel;
    const index_t in_group = BACKWARD && !SLABS ? 0 : divmod(&group, BACKWARD ? s.inputs : s.outputs);
    const index_t source_channel = group * copies;
    Lane taps[TAPS];
    if (!SLABS) read_taps(taps, w, &s.filter, share.channel, 0, 0);

    for (index_t index = share.first; index < share.end; index += s.team) {
        const Block b = block_at(&s, index);
#if ROLLS
        roll(&s, &epilogue, taps, source, 0, b, share.channel);
#else
        Lane block[BLOCK_H][BLOCK_W];
        UNROLL for (int i = 0; i < BLOCK_H * BLOCK_W; i++) block[i / BLOCK_W][i % BLOCK_W] = 0.0f;
        for (index_t copy = 0; copy < copies; copy++) {
            for (index_t slab = 0; slab < (SLABS ? s.slabs : 1); slab++) {
                const index_t depth = source_depth(&s, b.depth, slab);
                if (depth < 0) continue;
                if (SLABS) read_taps(taps, w, &s.filter, BACKWARD ? source_channel + copy : share.channel,
                                     BACKWARD ? in_group : copy, slab);
                sweep(&s, block, taps, source, plane_at(&s.source, b.image, source_channel + copy, depth), b);
            }
        }
        const index_t plane = plane_at(&s.target, b.image, share.channel, b.depth);
        write_block(&epilogue, block, &s.target, plane, b, share.channel);
#endif
    }
}

#else
// Odd, so that the sums of different taps lie in different banks.
#define PITCH (GROUP_SIZE | 1)

// The grid's second axis is the sweep: a slab and an input. With several slices the sums go to `partial`, as
// [slice][sweep][channel][tap].
#define PARTIAL(slice) (((slice) * (index_t)get_num_groups(1) + (index_t)get_group_id(1)) * s.channels * TAPS)

KERNEL(GROUP_SIZE) depthwise_weights(Shape s, Input x, Input y, BUFFER_OFFSET(partial), EPILOGUE_PARAMETERS) {
    const Epilogue epilogue = EPILOGUE;
    const Share share = share_of(&s);
    index_t slab = get_group_id(1);
    const index_t input = divmod(&slab, s.inputs);
    const index_t source_channel = quotient(share.channel, s.outputs) * (index_t)s.inputs.value + input;
    Lane taps[TAPS];
    UNROLL for (int tap = 0; tap < TAPS; tap++) taps[tap] = 0.0f;

    for (index_t index = share.first; index < share.end; index += s.team) {
        const Block b = block_at(&s, index);
#if ROLLS
        roll(&s, &epilogue, taps, x, y, b, share.channel);
#else
        const index_t depth = source_depth(&s, b.depth, slab);
        if (depth < 0) continue;
        Lane block[BLOCK_H][BLOCK_W];
        read_block(block, y, &s.target, plane_at(&s.target, b.image, share.channel, b.depth), b);
        sweep(&s, block, taps, x, plane_at(&s.source, b.image, source_channel, depth), b);
#endif
    }

    local float sums[CHANNEL_LANES * TAPS * PITCH];
    const int item = get_local_id(0);
    UNROLL for (int tap = 0; tap < TAPS; tap++) {
        Lanes lanes = {taps[tap]};
        UNROLL for (int width = BLOCK_LANES / 2; width > 0; width /= 2)
            UNROLL for (int i = 0; i < width; i++) lanes.each[i] += lanes.each[i + width];
        UNROLL for (int i = 0; i < CHANNEL_LANES; i++) sums[(i * TAPS + tap) * PITCH + item] = lanes.each[i];
    }
#if GROUP_SIZE > 1
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    const int results = min(s.group_channels * CHANNEL_LANES, s.channels - share.group_channel) * TAPS;
    for (int i = item; i < results; i += GROUP_SIZE) {
        const int team = i / (CHANNEL_LANES * TAPS), first = i % (CHANNEL_LANES * TAPS) * PITCH;
        float sum = 0.0f;
        for (int member = 0; member < (GROUP_SIZE == 1 ? 1 : s.team); member++)
            sum += sums[first + (ALONG_CHANNELS ? member * s.group_channels + team : team * s.team + member)];
        const index_t channel = share.group_channel + i / TAPS;
        if (s.slices == 1) finish_one(&epilogue, sum, tap_at(&s.filter, channel, input, slab, i % TAPS), 0, 0);
        else AT(float, partial)[PARTIAL(share.slice) + channel * TAPS + i % TAPS] = sum;
    }
}

// SHARERS work-items take the slices of one sum in turn.
KERNEL(GROUP_SIZE) depthwise_add_slices(Shape s, BUFFER_OFFSET(partial), EPILOGUE_PARAMETERS) {
    local float shares[GROUP_SIZE];
    const Epilogue epilogue = EPILOGUE;
    const int item = get_local_id(0), across = GROUP_SIZE / SHARERS;
    const index_t i = GROUP_ID * across + item % across, count = s.channels * TAPS;
    index_t slab = get_group_id(1);
    const index_t input = divmod(&slab, s.inputs);
    float sum = 0.0f;
    _Pragma("unroll 8") for (index_t slice = item / across; slice < (i < count ? s.slices : 0); slice += SHARERS)
        sum += AT(float, partial)[PARTIAL(slice) + i];
#if SHARERS > 1
    shares[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int other = 1; other < SHARERS; other++) sum += shares[other * across + item % across];
#endif
    if (i < count && item < across)
        finish_one(&epilogue, sum, tap_at(&s.filter, i / TAPS, input, slab, i % TAPS), 0, 0);
}
#endif
