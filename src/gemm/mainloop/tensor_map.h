// Where each TMA box of an operand lies, and where its columns go. tensor_map.rs works the numbers out.
#define MOST_PHASES 8

typedef struct {
    TensorMap map;
    Divisor counts[MAX_MODES - 1];  // of the boxes along the outer index's modes
    int moves[MAX_MODES][TMA_RANK], k_moves[MAX_MODES][TMA_RANK];
    int group_moves[TMA_RANK], boxes_in_tile, is_k_major, unused;
} TmaOperand;

// One of several GEMMs that share the launch.
typedef struct {
    Divisor k_counts[MAX_MODES - 1];
    long out;
    int origins[2][TMA_RANK];
    long k_count;
    int column_lengths[MAX_MODES];
} TmaPhase;

// A box of B is a patch of the columns' modes. A tile is one box, or several of 64 columns.
typedef struct {
    Divisor extents[MAX_MODES];
    int pitches[MAX_MODES], strides[MAX_MODES];  // in columns, and in the output
    int columns, store_width;
} ColumnBoxes;

// The boxes of B in local memory, `pitch` bytes apart. One with a halo serves several `taps`, each `shift` bytes on.
// Or its taps are the tile's panels, which then `overlap` by so many lines.
typedef struct {
    Divisor taps, steps;  // of a box, and once round the ring
    int first, shift, pitch, overlap;
} Ring;

typedef struct {
    TmaOperand a, b;
    ColumnBoxes columns;
    Ring ring;
    Divisor phase_count, rotation;
    uint tiles, long_tiles;  // so many work-groups take one tile each, and the others share the rest
    int depth, has_gaps;     // the K that a step's MMAs take, and whether its boxes fill less
    int last_row;            // where a box of A starts that would pass the edge: TMA is slow to fill in zeros
    int ring_boxes;
    TmaPhase phases[MOST_PHASES];
} TmaArgument;

// Takes a box's number apart into a coordinate for each mode, and each of those moves the box.
INLINE void move_box(const Divisor counts[MAX_MODES - 1], const int moves[MAX_MODES][TMA_RANK], index_t n,
                     const int modes, int at[TMA_RANK]) {
    UNROLL for (int i = 0; i < MAX_MODES; i++) {
        if (i >= modes) continue;
        const int coordinate = i == modes - 1 ? n : divmod(&n, counts[i < MAX_MODES - 1 ? i : 0]);
        UNROLL for (int axis = 0; axis < TMA_RANK; axis++) at[axis] += coordinate * moves[i][axis];
    }
}

// The phases of the same pixels run side by side, and so meet in the cache. They differ in length, so a work-group's
// next tile is of another phase.
INLINE Tile phased_tile(const Contraction *c, const TmaArgument *p, index_t n, int *phase) {
    index_t turn = divmod(&n, p->phase_count);
    turn += quotient(n, p->rotation);
    *phase = divmod(&turn, p->phase_count);
    Tile tile = tile_at(c, n);
    tile.k_end = min(tile.k_end, (int)p->phases[*phase].k_count);
    tile.out += (index_t)p->phases[*phase].out;
    return tile;
}

// The offset or the number of the column at a place in a tile; -1 if there is none.
INLINE int column_at(const TmaArgument *p, const Tile *tile, int phase, uint place, const bool as_offset) {
    const ColumnBoxes *boxes = &p->columns;
    const int own = p->b.boxes_in_tile == 1 ? 0 : place / 64;
    index_t box = (uint)tile->column / TILE_N * p->b.boxes_in_tile + own, in_box = place - 64 * own;
    bool exists = (own < p->b.boxes_in_tile) & (in_box < boxes->columns);
    uint column = 0;
    UNROLL for (int i = 0; i < B_MODES; i++) {
        const bool is_last = i == B_MODES - 1;
        const int corner = is_last ? box : divmod(&box, p->b.counts[is_last ? 0 : i]);
        const uint at = corner * (uint)boxes->extents[i].value + (is_last ? in_box : divmod(&in_box, boxes->extents[i]));
        exists &= at < p->phases[phase].column_lengths[i];
        column += at * (as_offset ? boxes->strides[i] : boxes->pitches[i]);
    }
    return column | -(int)!exists;
}
