// How the multistage loop fills its stages. On loader.h.
// Compile time: THREADS, TILE_M, TILE_N, STAGES; BLOCKS, of one warpgroup; X_VEC (8, 4 or 1); X_K_MAJOR; B_OVERLAPS,
// if its lines do in memory; IN_SLICES.
#define A_OUTER TILE_M
#define B_OUTER TILE_N
#define TILE_K MMA_K
#define STAGE_BYTES ((TILE_M + TILE_N) * LINE_BYTES)
// With stages to spare, a step's MMAs may still run while the next step's are issued.
#define PENDING (MMA_IS_ASYNC && STAGES > 3)
#define AHEAD (STAGES - 1 - PENDING)

// Vectors are copied as they lie. Single elements are transposed on the way, so that a work-item stores eight at once.
#define STAGED_K_MAJOR(X) (X##_K_MAJOR != (X##_VEC == 1))

// Small tiles serve small K, where all work-groups read the same few weights. Those go through L1, or they would queue
// at one slice of L2. For the same reason, lines past the edge are zeroed and do not repeat the last one.
#define IS_SMALL (TILE_M + TILE_N <= 192)
#define A_LEFT (c->rows.count - tile->row)
#define B_LEFT (c->columns.count - tile->column)
#define A_IS_REUSED (IS_SMALL && CHANNELS_ARE_ROWS)
#define B_IS_REUSED (B_OVERLAPS || (IS_SMALL && !CHANNELS_ARE_ROWS))

// Vectors: neighbouring work-items fill one line.
#define LANES(X) (64 / X##_VEC)
#define LINES(X) (THREADS / LANES(X))
#define IN_LINE(X) (ITEM % LANES(X) * X##_VEC)
#define K_SLOTS(X) (X##_K_MAJOR ? 1 : TILE_K / LINES(X))
#define K_AT(X, j) (X##_K_MAJOR ? IN_LINE(X) : ITEM / LANES(X) + (j) * LINES(X))
#define OWN_BYTE(X) swizzled(ITEM / LANES(X), 2 * IN_LINE(X))
#define SLOT_BYTE(X, i, j) ((X##_K_MAJOR ? (i) * LINES(X) : 64 * (i) + (j) * LINES(X)) * LINE_BYTES)
#define DEFINE_COPY(X)                                                                                                 \
    INLINE void X##_load(const Contraction *c, const Tile *tile, global const Element *operand, const Position *slots, \
                         local const Position *table, int first_k, local uchar *lines) {                               \
        UNROLL for (int j = 0; j < K_SLOTS(X); j++) {                                                                  \
            const int kk = K_AT(X, j);                                                                                 \
            const Position at = X##_k(c, first_k + kk);                                                                \
            UNROLL for (int i = 0; i < X##_SLOTS; i++) {                                                               \
                copy_async(lines + OWN_BYTE(X) + SLOT_BYTE(X, i, j), operand + (slots[i].offset + at.offset),          \
                           (first_k + kk < tile->k_end) & (X##_SLOT_AT(i) < X##_LEFT) & PRESENT(X, c, slots[i], at),   \
                           2 * X##_VEC, X##_IS_REUSED);                                                                \
            }                                                                                                          \
        }                                                                                                              \
    }

// Single elements: a work-item keeps its position along the operand's nearer index, and takes those along the other
// from a table.
#define NEAR(X) (X##_K_MAJOR ? TILE_K : X##_OUTER < THREADS ? X##_OUTER : THREADS)
#define FAR(X) (X##_K_MAJOR ? X##_OUTER : TILE_K)
#define CHUNKS(X) (FAR(X) / 8 / (THREADS / NEAR(X)))
#define DEFINE_GATHER(X)                                                                                               \
    INLINE void X##_load(const Contraction *c, const Tile *tile, global const Element *operand, const Position *slots, \
                         local const Position *table, int first_k, local uchar *lines) {                               \
        const int remaining = tile->k_end - first_k, first_far = ITEM / NEAR(X) * CHUNKS(X) * 8;                       \
        _Pragma("nounroll") for (int done = 0; done < CHUNKS(X) * 8; done += 8 * BATCH(X)) {                           \
            UNROLL for (int i = 0; i < X##_SLOTS; i++) {                                                               \
                const int near = ITEM % NEAR(X) + i * NEAR(X);                                                         \
                const Position own = X##_K_MAJOR ? X##_k(c, first_k + near) : slots[i];                                \
                uint v[8 * BATCH(X)];                                                                                  \
                UNROLL for (int e = 0; e < 8 * BATCH(X); e++) {                                                        \
                    const int far = first_far + done + e;                                                              \
                    const Position other = table[far];                                                                 \
                    v[e] = 0;                                                                                          \
                    if (((X##_K_MAJOR ? near : far) < remaining) & PRESENT(X, c, own, other))                          \
                        v[e] = operand[own.offset + other.offset];                                                     \
                }                                                                                                      \
                UNROLL for (int e = 0; e < 8 * BATCH(X); e += 8) {                                                     \
                    const int far = first_far + done + e;                                                              \
                    const uint swizzled_chunk = X##_K_MAJOR ? byte_of(0, far, near) : byte_of(1, near, far);           \
                    *(local uint4 *)(lines + swizzled_chunk) =                                                         \
                        (uint4)(v[e], v[e + 2], v[e + 4], v[e + 6]) +                                                  \
                        (uint4)(v[e + 1], v[e + 3], v[e + 5], v[e + 7]) * 65536;                                       \
                }                                                                                                      \
            }                                                                                                          \
        }                                                                                                              \
    }
#define BATCH(X) (CHUNKS(X) < 4 ? CHUNKS(X) : 4)  // chunks whose loads are in flight together

#define SLOTS(X) \
    (X##_VEC == 1 ? (X##_K_MAJOR ? 1 : X##_OUTER / NEAR(X)) : X##_K_MAJOR ? X##_OUTER / LINES(X) : X##_OUTER / 64)
#define SLOT_AT(X, i)                                 \
    (X##_VEC == 1  ? ITEM % NEAR(X) + (i) * NEAR(X)   \
     : X##_K_MAJOR ? ITEM / LANES(X) + (i) * LINES(X) \
                   : IN_LINE(X) + 64 * (i))
#define A_SLOTS SLOTS(A)
#define B_SLOTS SLOTS(B)
#define A_SLOT_AT(i) SLOT_AT(A, i)
#define B_SLOT_AT(i) SLOT_AT(B, i)
DEFINE_SLOTS(A)
DEFINE_SLOTS(B)
#if A_VEC == 1
DEFINE_GATHER(A)
#else
DEFINE_COPY(A)
#endif
#if B_VEC == 1
DEFINE_GATHER(B)
#else
DEFINE_COPY(B)
#endif
