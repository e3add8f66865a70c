// Stream-K. The steps of all tiles lie end to end, and each work-group takes an equal share. What it sums of a tile is
// one of that tile's parts, which reduce_split_k adds up. On contraction.h.
typedef struct {
    Divisor tile_steps, share;
    Divisor rows, columns;  // of a tile
    int tile_strides[3];    // what a tile's number gains from one to the next: along rows, columns and groups
    int all_steps;          // 0 without stream-K
} StreamK;

INLINE int first_step(const StreamK *s) { return (uint)GROUP_ID * (uint)s->share.value; }
INLINE int end_step(const StreamK *s) { return min(first_step(s) + (int)s->share.value, s->all_steps); }

// The part of a tile that starts at `step`, which is moved to its end.
INLINE Tile next_part(const Contraction *c, const StreamK *s, int *step, const int step_k) {
    index_t number = *step;
    const int first = divmod(&number, s->tile_steps),
              count = min((int)s->tile_steps.value - first, end_step(s) - *step);
    Tile tile = tile_at(c, number);
    tile.k = first * step_k;
    tile.k_end = min(tile.k + count * step_k, c->k.count);
    tile.out += ((index_t)GROUP_ID - quotient(*step - first, s->share)) * (index_t)c->split_stride;
    *step += count;
    return tile;
}

// Of the tile that has this element.
INLINE int count_parts(const StreamK *s, int row, int column, int group) {
    const int number = quotient(row, s->rows) * s->tile_strides[0] + quotient(column, s->columns) * s->tile_strides[1] +
                       group * s->tile_strides[2];
    const int first = number * (int)s->tile_steps.value;
    return quotient(first + (int)s->tile_steps.value - 1, s->share) - quotient(first, s->share) + 1;
}
