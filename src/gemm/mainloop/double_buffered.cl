// The main loop for matrix units that have no asynchronous copy. On fragments.h.
// While the warps multiply one step from local memory, the next goes from their registers to the other buffer, and the
// one after that is on its way to the registers. Operands of any strides become K-major as they are stored.
// Compile time: THREADS, TILE_M, TILE_N, TILE_K, WARP_M, WARP_N; X_VEC and X_K_MAJOR.
#define A_OUTER TILE_M
#define B_OUTER TILE_N
#define STEP_BYTES 64  // of a line
#define STAGE_BYTES ((TILE_M + TILE_N) * STEP_BYTES)
#define IN_WORD (4 / (int)sizeof(Element))

// Two lines span the banks. The swizzle spreads the chunks of neighbouring lines over them, which a fragment reads
// together, and those of every fourth or eighth line, which a transposing store writes.
INLINE uint placed(uint line, uint byte) {
    const uint pair = line / 2, swizzle = ((pair ^ pair >> 2) & 1) | ((pair ^ pair >> 3) & 2) | (pair >> 1 & 4);
    return pair * 2 * STEP_BYTES + ((line % 2 * STEP_BYTES + byte) ^ swizzle * 16);
}

// Adds constants to a place's line and byte, in bits that it does not have.
INLINE uint moved(uint at, const uint line, const uint byte) {
    return (at ^ placed(line, byte) % (2 * STEP_BYTES)) + line / 2 * 2 * STEP_BYTES;
}

// A work-item has a run of K in each of its slots. Neighbours lie along the axis of the vectors.
#define K_VEC(X) (X##_K_MAJOR ? X##_VEC : 1)
#define OUTER_VEC(X) (X##_K_MAJOR ? 1 : X##_VEC)
#define AT_LEAST(a, b) ((a) > (b) ? (a) : (b))
#define K_LANES(X) (X##_K_MAJOR ? TILE_K / AT_LEAST(X##_VEC, IN_WORD) : AT_LEAST(THREADS * X##_VEC / X##_OUTER, 1))
#define OUTER_LANES(X) (THREADS / K_LANES(X))
#define RUN(X) (TILE_K / K_LANES(X))
#define OWN_K(X) ((X##_K_MAJOR ? ITEM % K_LANES(X) : ITEM / OUTER_LANES(X)) * RUN(X))
#define SLOT_STEP(X) (OUTER_LANES(X) * OUTER_VEC(X))
#define SLOT_AT(X, i) ((X##_K_MAJOR ? ITEM / K_LANES(X) : ITEM % OUTER_LANES(X)) * OUTER_VEC(X) + (i) * SLOT_STEP(X))
#define A_SLOTS (A_OUTER / SLOT_STEP(A))
#define B_SLOTS (B_OUTER / SLOT_STEP(B))
#define A_SLOT_AT(i) SLOT_AT(A, i)
#define B_SLOT_AT(i) SLOT_AT(B, i)
DEFINE_SLOTS(A)
DEFINE_SLOTS(B)

// A vector on its way. Another is loaded in place of an absent one, which is cheaper than a branch.
typedef struct {
    uint words[4];
    bool is_present;
} Fetched;

INLINE Fetched fetched(global const Element *operand, index_t offset, bool is_present, const int width) {
    // An offset of 32 bits needs no arithmetic on the address.
    global const uchar *from =
        (global const uchar *)operand +
        (!INDEX_64 && IN_WORD == 2 ? (ulong)((uint)offset * 2) : (ulong)offset * sizeof(Element));
    const int bytes = width * sizeof(Element);
    const uint4 words = bytes == 16  ? *(global const uint4 *)from
                        : bytes == 8 ? (uint4)(*(global const uint2 *)from, 0, 0)
                        : bytes == 4 ? (uint4) * (global const uint *)from
                                     : (uint4) * (global const ushort *)from;
    return (Fetched){{words.x, words.y, words.z, words.w}, is_present};
}

INLINE uint word_of(const Fetched *vector, const int word) { return vector->is_present ? vector->words[word] : 0; }

// Word `word` of a run, in the line of element `line` of its vectors.
INLINE uint run_word(const Fetched *run, const int k_width, const int line, const int word) {
    if (k_width > 1) return word_of(run, word);
    if (IN_WORD == 1) return word_of(run + word, line);
    const uint first = word_of(run + 2 * word, line / 2), second = word_of(run + 2 * word + 1, line / 2);
    return ZIPPED(first, second, line % 2);
}

#define DEFINE_OPERAND(X)                                                                                         \
    typedef Fetched X##_Values[X##_SLOTS][RUN(X) / K_VEC(X)];                                                     \
    INLINE void X##_fetch(const Contraction *c, const Tile *tile, global const Element *operand,                  \
                          const Position *slots, local const Position *table, uint step, X##_Values values) {     \
        UNROLL for (int j = 0; j < RUN(X) / K_VEC(X); j++) {                                                      \
            const int k = OWN_K(X) + j * K_VEC(X);                                                                \
            const Position at = table[step % (2 * TABLE_STEPS) * TILE_K + k];                                     \
            UNROLL for (int i = 0; i < X##_SLOTS; i++) {                                                          \
                const bool is_inside = PRESENT(X, c, slots[i], at);                                               \
                values[i][j] = fetched(operand, is_inside ? slots[i].offset + at.offset : 0, is_inside, X##_VEC); \
            }                                                                                                     \
        }                                                                                                         \
    }                                                                                                             \
    INLINE void X##_stage(X##_Values values, local uchar *lines) {                                                \
        const uint own = placed(SLOT_AT(X, 0), OWN_K(X) * sizeof(Element)), words = RUN(X) / IN_WORD;             \
        UNROLL for (int i = 0; i < X##_SLOTS; i++) UNROLL for (int line = 0; line < OUTER_VEC(X); line++) {       \
            UNROLL for (int first = 0; first < words; first += 4) {                                               \
                uint v[4];                                                                                        \
                UNROLL for (int w = 0; w < 4; w++) v[w] = run_word(values[i], K_VEC(X), line, first + w % words); \
                local uchar *to = lines + moved(own, i * SLOT_STEP(X) + line, 4 * first);                         \
                if (words >= 4) *(local uint4 *)to = (uint4)(v[0], v[1], v[2], v[3]);                             \
                else if (words == 2) *(local uint2 *)to = (uint2)(v[0], v[1]);                                    \
                else *(local uint *)to = v[0];                                                                    \
            }                                                                                                     \
        }                                                                                                         \
    }

// Splitting K into its modes takes longer than a load. So it is done once for the work-group, for a few steps at a
// time.
#define TABLE_STEPS 4
DEFINE_OPERAND(A)
DEFINE_OPERAND(B)

INLINE void fill_tables(const Contraction *c, const Tile *tile, int step, local Position *a_table,
                        local Position *b_table) {
    // Several work-items store the same entry, since a branch that only some take costs more.
    const int entry = ITEM % (TABLE_STEPS * TILE_K), at = (uint)step % (2 * TABLE_STEPS) * TILE_K + entry;
    const int k = tile->k + (step * TILE_K + entry < tile->k_end - tile->k ? step * TILE_K + entry : 0);
    a_table[at] = A_k(c, k), b_table[at] = B_k(c, k);
}

// Clears what the last step holds past the end of K.
INLINE void clear_from(int k, local uchar *stage) {
    const int4 kept = clamp(k * (int)sizeof(Element) - 16 * (ITEM % 4) - (int4)(0, 4, 8, 12), 0, 4);
    const uint4 mask = kept == 4 ? (uint4)-1u : ((uint4)1 << as_uint4(8 * kept)) - 1;
    _Pragma("nounroll") for (int line = ITEM / 4; line < TILE_M + TILE_N; line += THREADS / 4) {
        const int first = line < TILE_M ? 0 : TILE_M;
        *(local uint4 *)(stage + first * STEP_BYTES + placed(line - first, 16 * (ITEM % 4))) &= mask;
    }
}

#define DOWN (WARP_M / 16)
#define ACROSS (WARP_N / 16)
#define WARP_ROW (ITEM / WARP_SIZE % (TILE_M / WARP_M) * WARP_M)
#define WARP_COLUMN (ITEM / WARP_SIZE / (TILE_M / WARP_M) * WARP_N)
typedef float Accumulators[DOWN][ACROSS][FRAGMENT_ACCUMULATORS];

INLINE void load_fragment(uint4 pieces[PIECES], local const uchar *lines, int first_line, const int fragment,
                          const int byte) {
#ifdef LOADED_LINE
    const uint own = placed(first_line + LOADED_LINE, LOADED_BYTE);
    load_pieces(pieces, lines + moved(own, 16 * fragment, 0), lines + moved(own, 16 * fragment, 32));
#else
    UNROLL for (int p = 0; p < PIECES; p++)
        pieces[p] = *(local const uint4 *)(lines + moved(placed(first_line + PIECE_LINE(p), 16 * PIECE_CHUNK(p)), 16 * fragment, byte));
#endif
}

INLINE void multiply(local const uchar *stage, Accumulators acc, local uint *exchange) {
    UNROLL for (int byte = 0; byte < STEP_BYTES; byte += FRAGMENT_BYTES) {
        uint4 left[DOWN][PIECES], right[PIECES];
        UNROLL for (int i = 0; i < DOWN; i++) load_fragment(left[i], stage, WARP_ROW, i, byte);
        UNROLL for (int j = 0; j < ACROSS; j++) {
            load_fragment(right, stage + TILE_M * STEP_BYTES, WARP_COLUMN, j, byte);
            UNROLL for (int i = 0; i < DOWN; i++) mma_fragments(acc[i][j], left[i], right, exchange);
        }
    }
}

// Each warp stores through a staging buffer of its own, 16 rows at a time.
#define PITCH (WARP_N + 4)
#define STAGING_BYTES (THREADS / WARP_SIZE * 16 * PITCH * 4)

INLINE void store_fragments(const Contraction *c, const Tile *tile, const Epilogue *epilogue, Accumulators acc, local float *staging) {
    _Pragma("nounroll") for (int done = 0; done < DOWN; done++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        // The compiler would turn a test for equality into a run-time index of the accumulators.
        UNROLL for (int i = 0; i < DOWN; i++) {
            if (1 << done >> i & 1) UNROLL for (int j = 0; j < ACROSS; j++) UNROLL for (int e = 0; e < FRAGMENT_ACCUMULATORS; e++)
                ((volatile local float *)staging)[FRAGMENT_ROW(e / FRAGMENT_COLUMNS) * PITCH + 16 * j + FRAGMENT_COLUMN(LANE, e % FRAGMENT_COLUMNS)] = acc[i][j][e];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        const int row = tile->row + WARP_ROW + 16 * done;
        const Staged staged = {row, tile->column + WARP_COLUMN, min(row + 16, c->rows.count), c->columns.count, 16, WARP_N, PITCH, WARP_SIZE, LANE};
        store_floats(c, tile, epilogue, staged, staging);
    }
}

#define FETCH(step)                                                       \
    A_fetch(c, &tile, AT(Element, a), a_slots, a_table, step, a_values); \
    B_fetch(c, &tile, AT(Element, b), b_slots, b_table, step, b_values)
#define STAGE(step)                                          \
    A_stage(a_values, storage + (step) % 2 * STAGE_BYTES); \
    B_stage(b_values, storage + (step) % 2 * STAGE_BYTES + TILE_M * STEP_BYTES)

KERNEL(THREADS) double_buffered_gemm(CONTRACTION_PARAMETERS) {
    local uchar storage[AT_LEAST(2 * STAGE_BYTES, STAGING_BYTES)] __attribute__((aligned(128)));
    local Position a_table[2 * TABLE_STEPS * TILE_K] __attribute__((aligned(16)));
    local Position b_table[2 * TABLE_STEPS * TILE_K] __attribute__((aligned(16)));
    local uint exchange[MMA_EXCHANGE];
    RETURN_IF_SET(skip);
    const Contraction *c = &contraction;
    const Tile tile = own_tile(c);
    Position a_slots[A_SLOTS], b_slots[B_SLOTS];
    fill_tables(c, &tile, 0, a_table, b_table);
    A_locate_slots(c, &tile, a_slots);
    B_locate_slots(c, &tile, b_slots);
    barrier(CLK_LOCAL_MEM_FENCE);

    A_Values a_values;
    B_Values b_values;
    FETCH(0);
    STAGE(0);
    FETCH(1);
    Accumulators acc;
    UNROLL for (int i = 0; i < DOWN * ACROSS; i++) UNROLL for (int e = 0; e < FRAGMENT_ACCUMULATORS; e++) acc[i / ACROSS][i % ACROSS][e] = 0.0f;
    const uint length = tile.k_end - tile.k, whole_steps = length / TILE_K;
    uint step = 0;
    _Pragma("nounroll") do {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (step == whole_steps) {
            clear_from(length % TILE_K, storage + step % 2 * STAGE_BYTES);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        STAGE(step + 1);
        FETCH(step + 2);
        // This branch also keeps compilers from moving the loads below the MMAs, where nothing would hide them.
        if (step % TABLE_STEPS == 0) fill_tables(c, &tile, step + TABLE_STEPS, a_table, b_table);
        multiply(storage + step % 2 * STAGE_BYTES, acc, exchange);
    } while (++step * TILE_K < length);

    const Epilogue epilogue = EPILOGUE;
    store_fragments(c, &tile, &epilogue, acc, (local float *)storage + ITEM / WARP_SIZE * 16 * PITCH);
}
