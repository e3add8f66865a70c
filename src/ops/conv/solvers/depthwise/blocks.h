// Depthwise convolution in register blocks: what its three directions share.
//                       source (read through the filter)   target (cut into blocks)
//   forward, weights    x                                  y
//   BACKWARD            y                                  x
// A work-item keeps one channel and visits blocks of BLOCK_H x BLOCK_W target positions. The filter's rows and columns
// are unrolled, so a backward pass holds no product with the zeros between strides. A third axis is a loop over slabs,
// and so are the other channels of a group.
// Compile time: DATA, GROUP_SIZE, BACKWARD, WEIGHTS; SLABS, if that loop is needed; for each of _H and _W: FILTER,
// STRIDE, DILATION, PAD, BLOCK, and where block b finds its source: SPAN positions from b * STEP + FIRST.
#define TAPS (FILTER_H * FILTER_W)

// A work-group takes `group_channels` lanes of channels and one slice of the blocks, with a team for each lane.
typedef struct {
    Divisor across, down, deep, channel_groups, fastest, inputs, outputs, slab_stride;
    Grid source, target;
    Strides filter;  // its `channel` is the output's, and its `image` the input's within the group
    index_t channels, group_channels, team, blocks, slice_blocks, slabs, slab_dilation, slab_pad, slices, strip;
} Shape;

typedef struct {
    index_t slice, group_channel, channel, first, end;
} Share;

INLINE Share share_of(const Shape *s) {
    Share share;
    share.slice = GROUP_ID;
    share.group_channel = divmod(&share.slice, s->channel_groups) * s->group_channels * CHANNEL_LANES;
    index_t slow = get_local_id(0);
    const index_t fast = divmod(&slow, s->fastest);
    const index_t team = ALONG_CHANNELS ? fast : slow, member = ALONG_CHANNELS ? slow : fast;
    const index_t channel = share.group_channel + team * CHANNEL_LANES, start = share.slice * s->slice_blocks;
    const bool has_work = team < s->group_channels && member < s->team && channel < s->channels;
    share.channel = has_work ? channel : 0;
    share.first = start + member;
    share.end = has_work ? start + min(s->slice_blocks, s->blocks - start) : 0;
    return share;
}

// Rows and columns count blocks. In roll.h a row counts strips, of `strip` blocks each.
typedef struct {
    index_t image, depth, row, column;
} Block;

INLINE Block block_at(const Shape *s, index_t index) {
    Block b;
    b.column = divmod(&index, s->across) * BLOCK_LANES;
    b.row = divmod(&index, s->down);
    b.depth = SLABS ? divmod(&index, s->deep) : 0;
    b.image = index;
    return b;
}

// The depth in the source that meets this slab of the filter, or -1.
INLINE index_t source_depth(const Shape *s, index_t depth, index_t slab) {
    if (!SLABS) return 0;
    const index_t shift = slab * s->slab_dilation - s->slab_pad;
    index_t found = BACKWARD ? depth - shift : depth * (index_t)s->slab_stride.value + shift;
    if (found < 0) return -1;
    if (BACKWARD && divmod(&found, s->slab_stride) != 0) return -1;
    return found < s->source.depth ? found : -1;
}
