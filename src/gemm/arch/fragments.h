// For architectures whose warps multiply fragments of 16 lines that they hold in registers. The header before this
// one defines WARP_SIZE, ROW_LANE_BITS, shuffle_xor, and:
//   FRAGMENT_BYTES                    of each line of a fragment, which runs along K
//   PIECES, PIECE_LINE(p), PIECE_CHUNK(p)   a lane holds so many chunks of 16 bytes, and these are their places
//   REPLICATES                        both halves of a warp hold the whole of a fragment
//   FRAGMENT_ROWS, FRAGMENT_ROW(r)    where a lane has accumulators of a product of 16 x 16
//   FRAGMENT_COLUMNS, FRAGMENT_COLUMN(lane, w)
//   mma_fragments(acc, a, b, exchange)   adds to acc[r * FRAGMENT_COLUMNS + w]. `exchange` has MMA_EXCHANGE words
// It may offer load_pieces, as sm75.h does.
// The order of K within a fragment does not matter, since A and B agree on it.
#define FRAGMENT_ACCUMULATORS (FRAGMENT_ROWS * FRAGMENT_COLUMNS)
#ifndef MMA_EXCHANGE
#define MMA_EXCHANGE 1
#endif
#define CHAIN_EXCHANGE(k) MMA_EXCHANGE

// The low halves of two words, or the high ones.
#ifndef ZIPPED
#define ZIPPED(first, second, is_high) \
    ((is_high) ? (first) >> 16 | ((second) & 0xffff0000) : ((first) & 0xffff) | (second) << 16)
#endif

// The rest chains GEMMs, as mma.h asks. Two fragments take the even and the odd ones of each 32 columns. So one word of
// an N-major B serves both, and a lane's neighbouring accumulators are one word of the next A.
#define WARP_FRAGMENTS (WARP_SIZE / 32)
#define ACC_ROWS (WARP_FRAGMENTS * FRAGMENT_ROWS)
#define IN_ROW (2 * FRAGMENT_COLUMNS)
#define ACC_AT(r, j) ((j) / IN_ROW * 16 + (r) * IN_ROW + (j) % IN_ROW)
#define ACC_ROW(i) \
    (16 * (WARP * WARP_FRAGMENTS + (i) % 16 / IN_ROW / FRAGMENT_ROWS) + FRAGMENT_ROW((i) / IN_ROW % FRAGMENT_ROWS))
#define ACC_COLUMN(i) ((i) / 16 * 32 + 2 * FRAGMENT_COLUMN(LANE, (i) % IN_ROW / 2) + (i) % 2)
#define LINES_ON(p) (PIECE_LINE(p) - PIECE_LINE(0))
#define BYTES_ON(p) (16 * (PIECE_CHUNK(p) - PIECE_CHUNK(0)))
#define EACH_PIECE_OF(m, count, p) UNROLL for (int m = 0; m < (count); m++) UNROLL for (int p = 0; p < PIECES; p++)

// Adds constants to a swizzled place's line and byte, in bits that it does not have.
INLINE uint swizzled_on(uint at, const uint line, const uint byte) {
    return (at ^ swizzled(line, byte) % LINE_BYTES) + line * LINE_BYTES;
}

INLINE void mma_32_columns(float acc[16], uint4 left[WARP_FRAGMENTS][PIECES], uint4 right[2][PIECES],
                           local uint *exchange) {
    UNROLL for (int m = 0; m < WARP_FRAGMENTS; m++) UNROLL for (int odd = 0; odd < 2; odd++) {
        float own[FRAGMENT_ACCUMULATORS], *spread = acc + 2 * m * FRAGMENT_ACCUMULATORS + odd;
        UNROLL for (int i = 0; i < FRAGMENT_ACCUMULATORS; i++) own[i] = spread[2 * i];
        mma_fragments(own, left[m], right[odd], exchange);
        UNROLL for (int i = 0; i < FRAGMENT_ACCUMULATORS; i++) spread[2 * i] = own[i];
    }
}

INLINE void mma_from_local(float *acc, const int n, local const uchar *a, const int a_lines, local const uchar *b, const int depth, local uint *exchange) {
    UNROLL for (int i = 0; i < n / 2; i++) acc[i] = 0.0f;
    const uint a_own = pinned(swizzled(16 * WARP * WARP_FRAGMENTS + PIECE_LINE(0), 16 * PIECE_CHUNK(0)));
    const uint b_own = pinned(swizzled(2 * PIECE_LINE(0), 16 * PIECE_CHUNK(0)));
    UNROLL for (int k = 0; k < depth; k += FRAGMENT_BYTES / 2) {
        uint4 left[WARP_FRAGMENTS][PIECES], right[2][PIECES];
        EACH_PIECE_OF(m, WARP_FRAGMENTS, p) {
            const uint byte = swizzled_on(a_own, LINES_ON(p), k % 64 * 2 + BYTES_ON(p));
            left[m][p] = *(local const uint4 *)(a + byte + (k / 64 * a_lines + 16 * m) * LINE_BYTES);
        }
        UNROLL for (int column = 0; column < n; column += 32) {
            EACH_PIECE_OF(odd, 2, p) {
                const uint byte = swizzled_on(b_own, 2 * LINES_ON(p) + odd, k % 64 * 2 + BYTES_ON(p));
                right[odd][p] = *(local const uint4 *)(b + byte + (k / 64 * n + column) * LINE_BYTES);
            }
            mma_32_columns(acc + column / 2, left, right, exchange);
        }
        SCHEDULING_BARRIER();
    }
    UNROLL for (int i = 0; i < n / 2; i++) PIN(acc[i]);
}

#define narrow_f32_2(pair) 0  // never run

INLINE void to_operand(uint *a, const float *acc, const int n, local uint *exchange) {
    UNROLL for (int i = 0; i < n / 4; i++) a[i] = JOIN3(narrow_, DATA, _2)((float2)(acc[2 * i], acc[2 * i + 1]));
}

INLINE void mma_from_registers(float *acc, const int n, const uint *a, local const uchar *b, const int depth, local uint *exchange) {
    const uint own = pinned(swizzled(REPLICATES ? 0 : 2 * FRAGMENT_COLUMN(LANE, 0), 4 * PIECE_LINE(0)));
    UNROLL for (int k = 0; k < depth; k += 32) UNROLL for (int first = 0; first < FRAGMENT_COLUMNS; first += 4) {
        uint4 left[WARP_FRAGMENTS][PIECES], right[2][PIECES];
        EACH_PIECE_OF(m, WARP_FRAGMENTS, p) {
            uint words[4];
            UNROLL for (int w = 0; w < 4; w++) {
                words[w] = a[k / 4 + (m * FRAGMENT_ROWS + p % FRAGMENT_ROWS) * FRAGMENT_COLUMNS + first + w];
                if (!REPLICATES) continue;
                const uint other = as_uint(shuffle_xor(as_float(words[w]), 16, (local float *)exchange));
                words[w] = LANE / 16 == p ? words[w] : other;
            }
            left[m][p] = vload4(0, words);
        }
        UNROLL for (int column = 0; column < n; column += 32) {
            UNROLL for (int p = 0; p < PIECES; p++) {
                uint lines[2][4];
                UNROLL for (int i = 0; i < 8; i++) {
                    const uint line = 2 * FRAGMENT_COLUMN(REPLICATES * 16 * p, first + i / 2) + i % 2;
                    const uint byte = swizzled_on(own, line, column % 64 * 2 + 4 * LINES_ON(p));
                    lines[i % 2][i / 2] = *(local const uint *)(b + byte + (column / 64 * depth + k) * LINE_BYTES);
                }
                UNROLL for (int odd = 0; odd < 2; odd++) {
                    uint words[4];
                    UNROLL for (int w = 0; w < 4; w++) words[w] = ZIPPED(lines[0][w], lines[1][w], odd);
                    right[odd][p] = vload4(0, words);
                }
            }
            mma_32_columns(acc + column / 2, left, right, exchange);
            if (column % 64) SCHEDULING_BARRIER();
        }
    }
    UNROLL for (int i = 0; i < n / 2; i++) PIN(acc[i]);
}
