// The micro-kernel for CPUs: a block of BLOCK_M rows by two vectors of accumulators, in registers.
// Compile time: WIDTH, the floats in a vector.
#define BLOCK_M (WIDTH * 3 / 4)
#define BLOCK_N (2 * WIDTH)

#define EACH _Pragma("nounroll") for

typedef FLOATS(WIDTH) Vector;

#define BLOCK_ACC (2 * BLOCK_M)  // in vectors

// The operand that is broadcast. Each WIDTH of its K starts a `piece` further on.
typedef struct {
    local const float *first;
    int row_step, k_step, piece;
} Scalars;

INLINE void multiply(Scalars a, local const Vector *b, int k, const int vectors, bool is_first, local Vector *acc) {
    Vector block[BLOCK_M][2];
    UNROLL for (int i = 0; i < BLOCK_ACC; i++) block[i / 2][i % 2] = 0.0f;
#define ADD_PRODUCTS(kk)                                                                                    \
    UNROLL for (int i = 0; i < BLOCK_M; i++)                                                               \
        UNROLL for (int j = 0; j < 2; j++) if (j < vectors) block[i][j] += a.first[i * a.row_step + (kk) * a.k_step] * b[2 * (kk) + j];
    EACH (; k >= WIDTH; k -= WIDTH, a.first += a.piece, b += 2 * WIDTH)
        UNROLL for (int kk = 0; kk < WIDTH; kk++) ADD_PRODUCTS(kk)
    EACH (long kk = 0; kk < k; kk++) ADD_PRODUCTS(kk)
    if (!is_first) UNROLL for (int i = 0; i < BLOCK_ACC; i++) if (i % 2 < vectors) block[i / 2][i % 2] += acc[i];
    UNROLL for (int i = 0; i < BLOCK_ACC; i++) if (i % 2 < vectors) acc[i] = block[i / 2][i % 2];
}

INLINE void transpose_square(Vector square[WIDTH]) {
    Vector next[WIDTH];
        // Dealing out even and odd elements log2(WIDTH) times transposes the square.
        UNROLL for (int round = 1; round < WIDTH; round *= 2) {
            UNROLL for (int i = 0; i < WIDTH / 2; i++) {
                next[i] = (Vector)(square[2 * i].even, square[2 * i + 1].even);
                next[i + WIDTH / 2] = (Vector)(square[2 * i].odd, square[2 * i + 1].odd);
            }
            UNROLL for (int i = 0; i < WIDTH; i++) square[i] = next[i];
        }
}
