// How the scores lie in the CPU micro-kernel's accumulators, for softmax.h. Rows are the lanes of two vectors, so the
// softmax needs nothing across lanes.
#define VEC WIDTH
#define MARKS_HIDDEN IS_MASKED
#define OWN_ROWS 2
#define SCORE(r, j) (2 * (j) + (r))
#define ROW_AT(r) ((r) * WIDTH)
#define COLUMN_AT(j) (j)
#define SCORE_SPACE local
#define EACH_COLUMN EACH
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
typedef Vector realv;

INLINE void across_row(realv values[OWN_ROWS], const bool takes_greatest, local float *exchange) {}
