// Where each TMA box of an operand lies. tensor_map.rs works the numbers out.

// Takes a box's number apart into a coordinate for each mode, and each of those moves the box.
typedef struct {
    Divisor counts[MAX_MODES - 1];
    int moves[MAX_MODES][TMA_RANK];
} BoxIterator;

typedef struct {
    TensorMap map;
    int origin[TMA_RANK], group_moves[TMA_RANK];
    int boxes_in_tile, is_k_major;
    BoxIterator outer, k;
} TmaOperand;

INLINE void move_box(const BoxIterator *iterator, index_t n, const int modes, int at[TMA_RANK]) {
    UNROLL for (int i = 0; i < MAX_MODES; i++) {
        if (i >= modes) continue;
        const int coordinate = i == modes - 1 ? n : divmod(&n, iterator->counts[i < MAX_MODES - 1 ? i : 0]);
        UNROLL for (int axis = 0; axis < TMA_RANK; axis++) at[axis] += coordinate * iterator->moves[i][axis];
    }
}
