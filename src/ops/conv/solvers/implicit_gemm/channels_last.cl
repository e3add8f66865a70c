// Copies one or two tensors of 16-bit elements so that their channels are last, with zeros for added channels and
// columns. A work-item transposes 8 channels of 4 pixels in its registers. Every layout is an argument, since a
// network has many and each kernel makes its first pass longer.
// Compile time: THREADS.
typedef struct {
    TensorIterator pixels;  // gives offsets in the copy and in the source, and the column of the copy
    Divisor channel_blocks;
    long channel_stride, lead;      // `lead` is the offset that the added columns would take in the source
    int channels, copied_channels;  // in the source, and in the copy
    int pad, columns;               // the columns added at the left, and those of the source
    // A work-group is 2^lane_bits neighbouring pixels, by 2^channel_bits eights of channels, by further pixels.
    int lane_bits, channel_bits;
    int has_vectors, groups;
} Copy;

// Pixels are even and odd in each word; the result has the even pixels of two channels, or the odd ones.
#define PIXEL_OF(words, channel, pixel)                                                          \
    (pixel % 2 ? words[channel][pixel / 2] >> 16 | (words[channel + 1][pixel / 2] & 0xffff0000u) \
               : (words[channel][pixel / 2] & 0xffffu) | words[channel + 1][pixel / 2] << 16)

// As a branch, each load would wait for the one before.
INLINE uint load_short_if(bool present, global const ushort *from) {
    uint value = 0;
#if DEVICE_PTX
    asm("{.reg .pred p; setp.ne.u32 p, %1, 0; @p ld.global.u16 %0, [%2];}"
        : "+r"(value)
        : "r"((uint)present), "l"(from));
#else
    if (present) value = *from;
#endif
    return value;
}

INLINE void copy_block(const Copy *copy, index_t block, global ushort *to, global const ushort *from) {
    const int item = get_local_id(0), across = THREADS >> copy->channel_bits;
    const int lane = item & (1 << copy->lane_bits) - 1;
    const int own = lane + (item >> copy->lane_bits >> copy->channel_bits << copy->lane_bits);
    const int eight = (divmod(&block, copy->channel_blocks) << copy->channel_bits) +
                      (item >> copy->lane_bits & (1 << copy->channel_bits) - 1);
    const int channel = 8 * eight, channels_left = copy->channels - channel;
    if (channel >= copy->copied_channels) return;
    from += channel * (index_t)copy->channel_stride - (index_t)copy->lead;

    index_t targets[4];
    uint words[8][2];
    if (copy->has_vectors) {
        const index_t first = 4 * (block * across + own);
        if (first >= copy->pixels.count) return;
        const Offsets at = offsets_at(&copy->pixels, first);
    UNROLL for (int pixel = 0; pixel < 4; pixel++) targets[pixel] = at.of[0] + pixel * copy->copied_channels;
        UNROLL for (int i = 0; i < 8; i++) {
            const index_t offset = at.of[1] + min(i, channels_left - 1) * (index_t)copy->channel_stride;
            const uint2 four = *(global const uint2 *)(from + offset);
            words[i][0] = four.x, words[i][1] = four.y;
        }
    } else {
        uint values[4][8];
        UNROLL for (int pixel = 0; pixel < 4; pixel++) {
            const index_t number = (4 * block + pixel) * across + own;
            const Offsets at = offsets_at(&copy->pixels, number);
            const bool exists = number < copy->pixels.count;
            const int present = exists && (uint)(at.of[2] - copy->pad) < copy->columns ? channels_left : 0;
            targets[pixel] = exists ? at.of[0] : -1;
            UNROLL for (int i = 0; i < 8; i++)
                values[pixel][i] = load_short_if(i < present, from + (at.of[1] + i * (index_t)copy->channel_stride));
        }
        UNROLL for (int i = 0; i < 16; i++)
            words[i / 2][i % 2] = values[i % 2 * 2][i / 2] | values[i % 2 * 2 + 1][i / 2] << 16;
    }
    UNROLL for (int pixel = 0; pixel < 4; pixel++) {
        if (targets[pixel] < 0) continue;
        global ushort *target = to + (targets[pixel] + channel);
        const uint4 eight = (uint4)(PIXEL_OF(words, 0, pixel), PIXEL_OF(words, 2, pixel), PIXEL_OF(words, 4, pixel),
                                    PIXEL_OF(words, 6, pixel));
        if (copy->copied_channels == 4)
            *(global uint2 *)target = eight.lo;
        else
            *(global uint4 *)target = eight;
    }
}

KERNEL(THREADS) channels_last(Copy first, BUFFER_OFFSET(first_to), BUFFER_OFFSET(first_from), Copy second, BUFFER_OFFSET(second_to),
                              BUFFER_OFFSET(second_from)) {
    const index_t group = GROUP_ID;
    if (group < first.groups)
        copy_block(&first, group, AT(ushort, first_to), AT(ushort, first_from));
    else
        copy_block(&second, group - first.groups, AT(ushort, second_to), AT(ushort, second_from));
}
