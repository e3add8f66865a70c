// What the two loops for half and bfloat16 share. Both operands stream through STAGES buffers of local memory, 64 of
// depth at a time. Each warpgroup multiplies BLOCKS blocks of 64 rows by SPAN columns.
// Compile time: TILE_M, TILE_N, STAGES, BLOCKS, OUT_IS_DATA, and those of tensor_cores.h.
#define TILE_K 64
#define PANEL_BYTES (64 * LINE_BYTES)  // 64 of the outer index, for one step
#define STAGE_BYTES ((TILE_M + TILE_N) * LINE_BYTES)

// Panels in local memory. Their lines run along the depth, or along the outer index.
typedef struct {
    local const uchar *panels;
    bool depth_in_line;
} Operand;

INLINE uint byte_of(bool depth_in_line, uint outer, uint depth) {
    return depth_in_line ? swizzled(outer, 2 * depth) : swizzled(outer / 64 * 64 + depth, outer % 64 * 2);
}

// sums[i] and sums[i + 1] of a block lie side by side, here.
#define PAIR_ROW(i) (16 * WARP + QUAD + (i) / 2 % 2 * 8)
#define PAIR_COLUMN(i) ((i) / 4 * 8 + 2 * QUAD_LANE)

// multiply() starts the products of one step.
#if WGMMA
// The way that lines run is part of the instruction, so each of the four ways has its own. They are in one statement,
// since NVIDIA's compiler spends its time by operands.
#define SIXTEEN(k, a, a_step, b, b_step, transposes)                                                                \
    "add.u64 a, " a ", " k " * " a_step "; add.u64 b, " b ", " k " * " b_step "; wgmma.mma_async.sync.aligned.m64n" \
    TEXT(SPAN) "k16.f32." TEXT(DATA) "." TEXT(DATA) " " SUM_LIST ", a, b, 1, 1, 1, " transposes "; "
#define WAY(label, a, a_step, b, b_step, transposes)                                              \
    label ": wgmma.fence.sync.aligned; "                                                          \
    SIXTEEN("0", a, a_step, b, b_step, transposes) SIXTEEN("1", a, a_step, b, b_step, transposes) \
    SIXTEEN("2", a, a_step, b, b_step, transposes) SIXTEEN("3", a, a_step, b, b_step, transposes) \
    "wgmma.commit_group.sync.aligned; bra.uni done; "
#define PRODUCTS(a, b, way, unused, spare, idle)                                                 \
    "{.reg .pred p; .reg .b64 a, b; setp.eq.u32 p, " way ", 1; @p bra.uni a_only; "              \
    "setp.eq.u32 p, " way ", 2; @p bra.uni b_only; setp.eq.u32 p, " way ", 3; @p bra.uni both; " \
    WAY("neither", a, "128", b, "128", "1, 1") WAY("a_only", a, "2", b, "128", "0, 1")           \
    WAY("b_only", a, "128", b, "2", "1, 0") WAY("both", a, "2", b, "2", "0, 0") "done: }"

INLINE void multiply(Operand a, Operand b, float sums[BLOCKS][SUMS]) {
    UNROLL for (int block = 0; block < BLOCKS; block++)
        asm volatile(HOPPER FOLLOWING(PRODUCTS) : SUM_OPERANDS(sums[block])
                     : "l"(matrix_descriptor(a.panels + block * PANEL_BYTES)), "l"(matrix_descriptor(b.panels)),
                       "r"(a.depth_in_line + 2 * b.depth_in_line) : "memory");
}
#elif EMULATED
#define WIDEN_f16(pointer) vload_half(0, (local const half *)(pointer))
#define WIDEN_bf16(pointer) as_float((uint)*(local const ushort *)(pointer) << 16)

INLINE void multiply(Operand a, Operand b, float sums[BLOCKS][SUMS]) {
    UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int i = 0; i < SUMS; i++) {
        UNROLL for (int k = 0; k < TILE_K; k++)
            sums[block][i] += JOIN(WIDEN_, DATA)(a.panels + byte_of(a.depth_in_line, 64 * block + PAIR_ROW(i), k)) *
                              JOIN(WIDEN_, DATA)(b.panels + byte_of(b.depth_in_line, PAIR_COLUMN(i) + i % 2, k));
    }
}
#else
// A 16 x 16 square as four 8 x 8 matrices, the outer index changing faster. Each lane names one line of one of them.
INLINE uint4 load_square(Operand x, int outer, int k) {
    const uint byte = x.depth_in_line ? byte_of(true, outer + LANE % 16, k + LANE / 16 * 8)
                                      : byte_of(false, outer + LANE / 8 % 2 * 8, k + LANE / 16 * 8 + LANE % 8);
    return load_matrices(x.panels + byte, !x.depth_in_line);
}

INLINE void multiply(Operand a, Operand b, float sums[BLOCKS][SUMS]) {
    UNROLL for (int k = 0; k < TILE_K; k += 16) {
        uint4 left[BLOCKS];
        UNROLL for (int block = 0; block < BLOCKS; block++) left[block] = load_square(a, 64 * block + 16 * WARP, k);
        UNROLL for (int column = 0; column < SPAN; column += 16) {
            const uint4 right = load_square(b, column, k);
            UNROLL for (int block = 0; block < BLOCKS; block++) {
                MMA("m16n8k16", TEXT(DATA), sums[block] + column / 2, left[block], right.even);
                MMA("m16n8k16", TEXT(DATA), sums[block] + column / 2 + 4, left[block], right.odd);
            }
        }
    }
}
#endif

#define STAGED(width) (*(local const FLOATS(width) *)(sums + at))
#define STORE_RAW_SUMS(width) STORE(f32, width, STAGED(width), (global float *)epilogue->out + offset)
#define FINISH_SUMS(width, finisher)                                                          \
    finisher(epilogue, STAGED(width), offset, CHANNEL_AND_PIXEL(c, tile->group, row, column))

INLINE void store_floats(const Contraction *c, const Tile *tile, const Epilogue *epilogue, const Staged staged,
                         local const float *sums) {
    if (c->stores_raw && c->store_width > 1)
        FOR_EACH_STORE(staged, OUT_VEC, "unroll 4", STORE_RAW_SUMS(OUT_VEC))
    else if (c->stores_raw)
        FOR_EACH_STORE(staged, 1, "unroll 4", STORE_RAW_SUMS(1))
    else if (c->store_width > 1)
        FOR_EACH_STORE(staged, OUT_VEC, "nounroll", FINISH_SUMS(OUT_VEC, finish))
    else
        FOR_EACH_STORE(staged, 1, "nounroll", FINISH_SUMS(1, finish_one))
}

// Where the old output does not count, the sums are finished before they are staged, and take half the room.
#define CAN_STORE_NARROW (OUT_IS_DATA && OUT_VEC > 1 && !EMULATED)
#define STORES_NARROW(c, epilogue) (epilogue->beta == 0.0f && !c->stores_raw)
#if CAN_STORE_NARROW
#define NARROWED(pair) JOIN3(narrow_, DATA, _2)(pair)
#define COPY_OUT(words) *(global words *)(epilogue->out + offset) = *(local const words *)(values + at)
#endif
