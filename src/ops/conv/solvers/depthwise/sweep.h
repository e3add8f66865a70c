// The work on one block: its products with the source, and its own loads or stores. A CPU takes most blocks by a way
// that has no branch, and the rest a line at a time.
// Compile time: SOURCE_VEC and EDGE_VEC, the floats in a load of the block's own columns and of those beside them.
DEFINE_READ(read_source, FIRST_W, SPAN_W, STEP_W, SOURCE_VEC, EDGE_VEC)

// Adds the products of one line of the source to the block or, for WEIGHTS, to the taps. A tap takes nothing from the
// part of a block that overhangs the target, where 0 times Inf would make it NaN.
#define MULTIPLY(line, row, rows)                                                                     \
    UNROLL for (int r = 0; r < BLOCK_H; r++) {                                                        \
        const int reach = BACKWARD ? r + PAD_H - (row) * STRIDE_H : (row) + PAD_H - r * STRIDE_H;     \
        if (reach < 0 || reach % DILATION_H != 0 || reach / DILATION_H >= FILTER_H) continue;         \
        multiply_row(s, block[r], taps + reach / DILATION_H * FILTER_W, line, b, r == 0 || r < rows); \
    }

INLINE void multiply_row(const Shape *s, Lane *block, Lane *taps, const Lane *line, Block b, bool exists) {
    if (WEIGHTS && DEVICE_CPU && !exists) return;
    UNROLL for (int t = 0; t < FILTER_W; t++) {
        const int shift = t * DILATION_W - PAD_W;
        Lane sum = taps[t];
        UNROLL for (int c = 0; c < BLOCK_W; c++) {
            if (BACKWARD && (c - shift) % STRIDE_W != 0) continue;
            const Lane value = line[(BACKWARD ? (c - shift) / STRIDE_W : c * STRIDE_W + shift) - FIRST_W];
            if (WEIGHTS) sum += block[c] * if_in_target(value, &s->target, b.column, c);
            else block[c] += taps[t] * value;
        }
        if (WEIGHTS && exists) taps[t] = sum;
    }
}

// A block walks down its columns, which a CPU's own prefetcher does not follow. So it asks for the block below.
INLINE void sweep(const Shape *s, Lane block[BLOCK_H][BLOCK_W], Lane taps[TAPS], Input source, index_t plane, Block b) {
    const Grid *grid = &s->source;
    const index_t top = b.row * STEP_H, rows = s->target.height - b.row * BLOCK_H;
    Lane lines[SPAN_H][SPAN_W];
#if DEVICE_CPU
    const index_t highest = max(top + min(FIRST_H, 0), (index_t)0);
    const index_t lowest = min(top + max(FIRST_H + SPAN_H, STEP_H), grid->height) - 1;
    const bool is_whole = rows >= BLOCK_H && top + STEP_H <= grid->height;
    if (is_whole && read_source_is_safe(grid, plane, highest, lowest, b.column)) {
        const Input first = source + (plane + top * grid->stride.row);
        UNROLL for (int row = FIRST_H; row < FIRST_H + SPAN_H; row++) {
            const bool is_own = row >= 0 && row < STEP_H;
            const bool exists = is_own || (top + row >= 0 && top + row < grid->height);
            const Input start = first + (exists ? row : 0) * (long)grid->stride.row;
            if (is_own && !ALONG_CHANNELS) PREFETCH(start + STEP_H * (long)grid->stride.row + b.column * STEP_W);
            Lane line[SPAN_W];
            read_source_safely(line, start, grid, b.column, exists);
            MULTIPLY(line, row, BLOCK_H)
        }
        return;
    }
#endif
    if (DEVICE_CPU) EACH_LINE(i, SPAN_H) read_source(lines[i], source, grid, plane, top + FIRST_H + i, b.column);
    UNROLL for (int i = 0; i < SPAN_H; i++) {
        if (!DEVICE_CPU) read_source(lines[i], source, grid, plane, top + FIRST_H + i, b.column);
        MULTIPLY(lines[i], FIRST_H + i, rows)
    }
}

#if WEIGHTS
DEFINE_READ(read_target, 0, BLOCK_W, BLOCK_W, TARGET_VEC, TARGET_VEC)

INLINE void read_block(Lane block[BLOCK_H][BLOCK_W], Input target, const Grid *grid, index_t plane, Block b) {
    const index_t top = b.row * BLOCK_H;
#if DEVICE_CPU
    if (top + BLOCK_H <= grid->height && read_target_is_safe(grid, plane, top, top + BLOCK_H - 1, b.column)) {
        UNROLL for (long r = 0; r < BLOCK_H; r++) {
            const Input start = target + plane + (top + r) * grid->stride.row;
            if (!ALONG_CHANNELS) PREFETCH(start + BLOCK_H * (long)grid->stride.row + b.column);
            read_target_safely(block[r], start, grid, b.column, true);
        }
        return;
    }
#endif
    EACH_LINE(r, BLOCK_H) read_target(block[r], target, grid, plane, top + r, b.column);
}

#else
#if BLOCK_W == 2
#define HALF_LINE LANES
#define FINISH_HALF finish
#elif LANES == 16
#define HALF_LINE 8
#define FINISH_HALF finish_8
#else
#define HALF_LINE 4
#define FINISH_HALF finish_4
#endif

INLINE void write_block(const Epilogue *e, Lane block[BLOCK_H][BLOCK_W], const Grid *grid, index_t plane, Block b,
                        index_t channel) {
    const index_t top = b.row * BLOCK_H, start = plane + top * grid->stride.row;
#if BLOCK_LANES > 1
    const index_t column = b.column * BLOCK_W, count = grid->width - column;
    if (e->beta == 0.0f && count >= HALF_LINE && top + BLOCK_H <= grid->height) {
        Epilogue plain = *e;
        plain.beta = 0.0f;
        // A line is two stores, which overlap if it is short; that does no harm, as the old values do not count.
        const long second = min(count - HALF_LINE, (index_t)HALF_LINE), stride = grid->stride.row;
        plain.out += start + column;
        Lane lines[BLOCK_H][BLOCK_W];
        UNROLL for (int i = 0; i < BLOCK_H * BLOCK_W; i++)
            lines[i / BLOCK_W][i % BLOCK_W] = in_order(block[i / BLOCK_W], i % BLOCK_W);
        UNROLL for (int r = 0; r < BLOCK_H; r++, plain.out += stride) {
            PREFETCH(plain.out + BLOCK_H * stride);
            FINISH_HALF(&plain, *(const FLOATS(HALF_LINE) *)lines[r], 0, channel, 0);
            FINISH_HALF(&plain, VLOAD(HALF_LINE, (const float *)lines[r] + second), second, channel, 0);
        }
        return;
    }
#endif
    EACH_LINE(r, BLOCK_H) {
        if (r == 0 || top + r < grid->height)
            write_line(e, block[r], grid, start + r * grid->stride.row, b.column, channel);
    }
}
#endif
