// Turing's mma.sync, which takes half, and 8 of K. A lane holds one chunk of a line in each half of a fragment.
#define WARP_SIZE 32
#define ROW_LANE_BITS 3
#define FRAGMENT_BYTES 64
#define PIECES 2
#define PIECE_LINE(p) (LANE / 4 + 8 * (p))
#define PIECE_CHUNK(p) (LANE % 4)
#define REPLICATES 0
#define FRAGMENT_ROWS 2
#define FRAGMENT_ROW(r) PIECE_LINE(r)
#define FRAGMENT_COLUMNS 4
#define FRAGMENT_COLUMN(lane, w) ((w) / 2 * 8 + (lane) % 4 * 2 + (w) % 2)

#ifndef EMULATED_ISA
// The instruction wants a word of each piece side by side, as ldmatrix leaves them. Each lane names a line.
#define LOADED_LINE (LANE % 16)
#define LOADED_BYTE (LANE / 16 * 16)
INLINE void load_pieces(uint4 pieces[2], local const uchar *first_half, local const uchar *second_half) {
    const uint4 first = ldmatrix(first_half, false), second = ldmatrix(second_half, false);
    pieces[0] = (uint4)(first.even, second.even), pieces[1] = (uint4)(first.odd, second.odd);
}

#define MMA_SYNC(word)                                                                                      \
    UNROLL for (int p = 0; p < 2; p++) asm(                                                                 \
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};" :   \
        "+f"(acc[2 * p]), "+f"(acc[2 * p + 1]), "+f"(acc[2 * p + 4]), "+f"(acc[2 *p + 5]) : "r"(a[0].word), \
        "r"(a[1].word), "r"(b[p].word));

INLINE void mma_fragments(float acc[8], const uint4 *a, const uint4 *b, local uint *exchange) {
    MMA_SYNC(x) MMA_SYNC(y) MMA_SYNC(z) MMA_SYNC(w)
}
#endif
