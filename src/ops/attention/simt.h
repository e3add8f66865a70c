// How the scores lie in the SIMT micro-kernel's accumulators, for softmax.h.
#define VEC 1
#define MARKS_HIDDEN 1
#define OWN_ROWS ITEM_M
#define SCORE(r, j) ((r) * 4 + (j))
#define ROW_AT(r) OWN_ROW(r)
#define COLUMN_AT(j) (OWN_COLUMN(0) + (j))
#define SCORE_SPACE
#define EACH_COLUMN UNROLL for
#define LARGER fmax
typedef float realv;

INLINE void across_row(float values[OWN_ROWS], const bool takes_greatest, local float *exchange) {
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int r = 0; r < OWN_ROWS; r++) exchange[ITEM % ITEMS_ACROSS * PITCH(A) + ROW_AT(r)] = values[r];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < ITEMS_ACROSS; i++) UNROLL for (int r = 0; r < OWN_ROWS; r++) {
        const float other = exchange[i * PITCH(A) + ROW_AT(r)];
        values[r] = i == 0 ? other : takes_greatest ? fmax(values[r], other) : values[r] + other;
    }
}
