// How the scores lie in the accumulators of a matrix instruction, for softmax.h.
#define VEC 1
#define MARKS_HIDDEN 0
#define OWN_ROWS ACC_ROWS
#define SCORE(r, j) ACC_AT(r, j)
#define ROW_AT(r) ACC_ROW(ACC_AT(r, 0))
#define COLUMN_AT(j) ACC_COLUMN(ACC_AT(0, j))
#define OWN_COLUMNS(n) ((n) / 2 / ACC_ROWS)
#define SCORE_SPACE
#define EACH_COLUMN UNROLL for
#define LARGER fmax
typedef float realv;

INLINE void across_row(float values[OWN_ROWS], const bool takes_greatest, local float *exchange) {
    UNROLL for (int bit = 1; bit < WARP_SIZE; bit *= 2) {
        if (bit & ROW_LANE_BITS) UNROLL for (int r = 0; r < OWN_ROWS; r++) {
            const float other = shuffle_xor(values[r], bit, exchange);
            values[r] = takes_greatest ? fmax(values[r], other) : values[r] + other;
        }
    }
}
