// A GPU's way with channels last: a sliding window. A work-item goes down a strip of blocks and reads each line of the
// source once. The blocks that a line reaches stay in registers, as a ring. On held.h, with VEC = LANES.
#define DEPTH ((SPAN_H + STEP_H - 1) / STEP_H)
#define RING_H (DEPTH * BLOCK_H)
// A step reads the last lines that its block needs, from this one on.
#define NEWEST (FIRST_H + SPAN_H - STEP_H)
#define FOR_EACH_IN_RING(r, c, rows) UNROLL for (int r = 0; r < (rows); r++) UNROLL for (int c = 0; c < BLOCK_W; c++)

// Bit j is set if column `first + j` is in the plane.
INLINE uint columns_within(const Grid *grid, index_t first, const int span) {
    return (uint)((1ul << clamp(grid->width - first, (index_t)0, (index_t)span)) - 1) &
           -1u << clamp(-first, (index_t)0, (index_t)31);
}

// NVIDIA's compiler would spend six instructions on each address, within a branch.
#define LOAD_COLUMN(type, to, outputs)                                                            \
    asm volatile(                                                                                 \
        "{.reg .pred p; .reg .b32 bit; .reg .b64 at; and.b32 bit, %4, %5; setp.ne.u32 p, bit, 0;" \
        "mad.wide.s32 at, %6, %7, %8; @p ld.global." type " " to ", [at];}"                       \
        : "+r"(outputs.x), "+r"(outputs.y), "+r"(outputs.z), "+r"(outputs.w)                      \
        : "r"(columns), "r"(1 << j), "r"(grid->stride.column), "r"(j * (int)sizeof *start), "l"(start))

// Values stay as they lie, so that nothing waits for them until the next step. Those of other columns are not changed.
INLINE void fetch(Held *line, const int span, Input start, const Grid *grid, uint columns) {
#if DEVICE_PTX >= 80 && !INDEX_64 && !defined(MISALIGNED)
    asm volatile("" : "+r"(columns));  // or each bit would take a register
    UNROLL for (int j = 0; j < span; j++) {
        union { uint4 words; Held held; } value = {0};
        value.held = line[j];
        if (LANES * sizeof *start == 2) LOAD_COLUMN("u16", "%0", value.words);
        else if (sizeof(Held) == 4) LOAD_COLUMN("b32", "%0", value.words);
        else if (sizeof(Held) == 8) LOAD_COLUMN("v2.b32", "{%0,%1}", value.words);
        else LOAD_COLUMN("v4.b32", "{%0,%1,%2,%3}", value.words);
        line[j] = value.held;
    }
#else
    UNROLL for (int j = 0; j < span; j++) if (columns >> j & 1) line[j] = hold(start + j * grid->stride.column);
#endif
}

// `start` is the strip's first column in row 0.
INLINE void fetch_step(Held lines[STEP_H][SPAN_W], Input start, const Grid *grid, index_t step, uint columns) {
    UNROLL for (int i = 0; i < STEP_H; i++) {
        const index_t row = step * STEP_H + NEWEST + i;
        const bool exists = STEP_H == 1 || (row >= 0 && row < grid->height);
        UNROLL for (int j = 0; STEP_H > 1 && j < SPAN_W; j++) lines[i][j] = 0;
        fetch(lines[i], SPAN_W, start + row * grid->stride.row, grid, exists ? columns : 0);
    }
}

// A tap takes nothing from outside the target, where 0 times Inf would make it NaN.
INLINE void weigh_row(const Lane *block, Lane *taps, const Lane *line, index_t columns) {
    UNROLL for (int c = 0; c < BLOCK_W; c++) UNROLL for (int t = 0; t < FILTER_W; t++) {
        if (c < columns) taps[t] += block[c] * line[c * STRIDE_W + t * DILATION_W - PAD_W - FIRST_W];
    }
}

INLINE void convolve_row(Lane *block, const Lane *taps, const Lane *line) {
    UNROLL for (int t = 0; t < FILTER_W; t++) UNROLL for (int c = 0; c < BLOCK_W; c++) {
        const int shift = t * DILATION_W - PAD_W;
        if (BACKWARD && (c - shift) % STRIDE_W != 0) continue;
        block[c] += taps[t] * line[(BACKWARD ? (c - shift) / STRIDE_W : c * STRIDE_W + shift) - FIRST_W];
    }
}

INLINE void advance(Lane ring[RING_H][BLOCK_W], const Held incoming[BLOCK_W]) {
    FOR_EACH_IN_RING(r, c, RING_H - BLOCK_H) ring[r][c] = ring[r + BLOCK_H][c];
    FOR_EACH_IN_RING(r, c, BLOCK_H) ring[RING_H - BLOCK_H + r][c] = WEIGHTS ? widen(incoming[c]) : (Lane)0.0f;
}

#if WEIGHTS
#define FETCH_TARGET(step) \
    if ((step) + DEPTH - 1 < bottom) fetch(incoming, BLOCK_W, target + (plane + ((step) + DEPTH - 1) * s->target.stride.row + left * s->target.stride.column), &s->target, target_columns);
#define WRITE_BLOCK(step)
#else
#define FETCH_TARGET(step)
#define WRITE_BLOCK(step) \
    UNROLL for (index_t r = 0, row = step * BLOCK_H; r < BLOCK_H; r++) \
        if (row >= top && row + r < bottom) write_line(e, ring[r], &s->target, plane + (row + r) * s->target.stride.row, b.column, channel);
#endif

// For WEIGHTS it reads the target, whose blocks have one row, and otherwise it writes it.
INLINE void roll(const Shape *s, const Epilogue *e, Lane taps[TAPS], Input source, Input target, Block b, index_t channel) {
    const index_t first = b.row * s->strip, top = first * BLOCK_H, bottom = min(top + s->strip * BLOCK_H, s->target.height);
    const index_t left = b.column * BLOCK_W, first_column = b.column * STEP_W + FIRST_W;
    const index_t plane = plane_at(&s->target, b.image, channel, 0), columns = s->target.width - left;
    const uint source_columns = columns_within(&s->source, first_column, SPAN_W), target_columns = columns_within(&s->target, left, BLOCK_W);
    source += plane_at(&s->source, b.image, channel, 0) + first_column * s->source.stride.column;
    // Steps whose lines all lie in the padding multiply nothing. Block 0 reaches the plane.
    index_t step = max(first - DEPTH + 1, (index_t)-((FIRST_H + SPAN_H - 1) / STEP_H));
    const index_t last = (bottom - 1) / BLOCK_H, end = min(last + 1, (s->source.height - NEWEST + STEP_H - 1) / STEP_H);
    Lane ring[RING_H][BLOCK_W];
    Held lines[STEP_H][SPAN_W], incoming[BLOCK_W];
    FOR_EACH_IN_RING(r, c, RING_H) ring[r][c] = 0.0f;
    UNROLL for (int c = 0; c < BLOCK_W; c++) incoming[c] = 0;
    UNROLL for (int i = 0; i < STEP_H * SPAN_W; i++) lines[i / SPAN_W][i % SPAN_W] = 0;
    if (step < end) fetch_step(lines, source, &s->source, step, source_columns);
    _Pragma("nounroll") for (index_t earlier = first - DEPTH + 1; WEIGHTS && earlier <= step; earlier++) {
        advance(ring, incoming);
        FETCH_TARGET(earlier)
    }
    _Pragma("nounroll") for (; step < end; step++) {
        Lane values[STEP_H][SPAN_W];
        UNROLL for (int i = 0; i < STEP_H * SPAN_W; i++) values[i / SPAN_W][i % SPAN_W] = widen(lines[i / SPAN_W][i % SPAN_W]);
        advance(ring, incoming);
        fetch_step(lines, source, &s->source, step + 1, step + 1 < end ? source_columns : 0);
        FETCH_TARGET(step + 1)
        UNROLL for (int r = 0; r < RING_H; r++) UNROLL for (int i = 0; i < STEP_H; i++) {
            const int reach = BACKWARD ? r + PAD_H - (NEWEST + i) * STRIDE_H : NEWEST + i + PAD_H - r * STRIDE_H;
            if (reach < 0 || reach % DILATION_H != 0 || reach / DILATION_H >= FILTER_H) continue;
            Lane *own = taps + reach / DILATION_H * FILTER_W;
            if (!WEIGHTS) convolve_row(ring[r], own, values[i]);
            else if (step + r < top || step + r >= bottom) continue;
            else if (columns >= BLOCK_W) weigh_row(ring[r], own, values[i], BLOCK_W);
            else weigh_row(ring[r], own, values[i], columns);
        }
        WRITE_BLOCK(step)
    }
    _Pragma("nounroll") for (; !WEIGHTS && step <= last; step++) {
        advance(ring, incoming);
        WRITE_BLOCK(step)
    }
}
