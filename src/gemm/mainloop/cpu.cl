// The main loop for CPUs. One work-item owns a tile. For each TILE_K of K it packs A into a panel, which stays in the
// L2 cache. It then packs one strip of B at a time, which stays in the L1 cache, and runs down the panel with a block
// of BLOCK_M rows by two vectors of accumulators in registers. Between blocks it prefetches the next strip and its
// outputs.
// Compile time: the buffers for a panel (TILE_M by TILE_K) and for the accumulators of several (TILE_M by TILE_N),
// either of which may take another shape; MOST_ROWS and MOST_COLUMNS of a tile; those of cpu_packing.h.

// Finishes one vector's width of a block, whose first sum is that of (row, column) of the whole GEMM.
INLINE void store_columns(const Contraction *c, const Tile *tile, const Epilogue *epilogue, local const Run *down,
                          local const Run *across, int row, int column, local const Vector *acc) {
    const int rows = min(BLOCK_M, c->rows.count - row), columns = min(WIDTH, c->columns.count - column);
    if (OUT_VEC > 1 && across->step == 1 && across->jump == 0 && columns == WIDTH) {
        EACH(int i = 0; i < rows; i++)
            finish(epilogue, *(local const OutVector *)(acc + 2 * i), down->offsets.of[i] + across->low,
                   CHANNEL_AND_PIXEL(c, tile->group, row + i, column));
        return;
    }
    EACH(int i = 0; i < rows; i++)
        EACH(int j = 0; j < columns; j++)
            finish_one(epilogue, ((local const float *)(acc + 2 * i))[j], down -> offsets.of[i] + across->offsets.of[j],
                       CHANNEL_AND_PIXEL(c, tile->group, row + i, column + j));
}

// Where a tile's rows, by blocks, and its columns lie in the operands and in the output.
typedef struct {
    Run a_rows[MOST_ROWS / BLOCK_M], out_rows[MOST_ROWS / BLOCK_M];
    Run b_columns[MOST_COLUMNS / WIDTH], out_columns[MOST_COLUMNS / WIDTH];
} Edges;

#define WITHIN(index, n) min(n, c->index.count - 1)

INLINE void locate_edges(const Contraction *c, const Tile *tile, int rows, int columns, local Edges *edges) {
    FILL_RUNS(edges->a_rows, rows, BLOCK_M, rows, 0, tile->row, A_outer(c, tile, i, 1))
    FILL_RUNS(edges->b_columns, columns, WIDTH, columns, 0, tile->column, B_outer(c, tile, i, 1))
    FILL_RUNS(edges->out_rows, rows, BLOCK_M, rows, 1, tile->row,
              ((Position){tile->out + out_row(c, WITHIN(rows, tile->row + i)), 0}))
    FILL_RUNS(edges->out_columns, columns, WIDTH, columns, 1, tile->column,
              ((Position){out_column(c, WITHIN(columns, tile->column + i)), 0}))
}

KERNEL(1) cpu_gemm(CONTRACTION_PARAMETERS) {
    local float panel[TILE_M * TILE_K + MOST_ROWS / BLOCK_M * WIDTH] __attribute__((aligned(64)));
    local Vector strip[2 * TILE_K], acc[TILE_M * TILE_N / WIDTH];
    local Edges edges;
    local Run a_ks[TILE_K / WIDTH], b_ks[2][TILE_K / WIDTH];
    RETURN_IF_SET(skip);
    const Contraction *c = &contraction;
    const Epilogue epilogue = EPILOGUE;
    const Tile tile = own_tile(c);
    const int rows = min(c->rows.tile, c->rows.count - tile.row), blocks = (rows + BLOCK_M - 1) / BLOCK_M;
    const int columns = min(c->columns.tile, c->columns.count - tile.column), vectors = VECTORS(columns);
    const int panels = (tile.k_end - tile.k - 1) / TILE_K + 1;
    const int panel_k = VECTORS((tile.k_end - tile.k - 1) / panels + 1) * WIDTH;
    locate_edges(c, &tile, rows, columns, &edges);

    // An iteration multiplies one panel, and locates the next one's B; the first only locates.
    EACH(int first = tile.k, k = 0, round = 0;; round++) {
        const int next = first + k, next_k = min(panel_k, tile.k_end - next);
        local Run *own_ks = b_ks[round % 2], *next_ks = b_ks[1 - round % 2];
        FILL_RUNS(a_ks, k, WIDTH, k, 0, first, A_k(c, WITHIN(k, first + i)))
        FILL_RUNS(next_ks, next_k, WIDTH, k, 1, next, B_k(c, WITHIN(k, next + i)))
        pack_a(c, AT(Element, a), edges.a_rows, blocks, a_ks, k, panel);

        EACH(int j = 0; round > 0 && j < vectors; j += 2) {
            const int width = min(2, vectors - j);
            EACH(int v = 0; v < width; v++) pack_b(c, AT(Element, b), edges.b_columns + j + v, own_ks, k, strip + v);
            // After the last strip comes the next panel's first.
            const bool wraps = j + 2 >= vectors;
            const int coming = wraps ? 0 : j + 2, coming_width = min(2, vectors - coming);
            const int coming_runs = VECTORS(wraps ? next_k : k), share = (coming_runs + blocks - 1) / blocks;

            EACH(int block = 0; block < blocks; block++) {
                prefetch_b(AT(Element, b), edges.b_columns + coming, coming_width, wraps ? next_ks : own_ks,
                           block * share, min((block + 1) * share, coming_runs));
                EACH(int v = 0; next_k == 0 && !wraps && v < coming_width; v++)
                    PREFETCH_RUN(epilogue.out, edges.out_columns + coming, v, edges.out_rows + block, BLOCK_M)

                const Scalars a = {panel + block * A_BLOCK(k), A_AT(1, 0), A_AT(0, 1), A_PIECE};
                local Vector *own_acc = acc + (panels > 1 ? (j / 2 * blocks + block) * BLOCK_ACC : 0);
                if (width == 2) multiply(a, strip, k, 2, round == 1, own_acc);
                else multiply(a, strip, k, 1, round == 1, own_acc);
                EACH(int v = 0; next_k == 0 && v < width; v++)
                    store_columns(c, &tile, &epilogue, edges.out_rows + block, edges.out_columns + j + v,
                                  tile.row + block * BLOCK_M, tile.column + (j + v) * WIDTH, own_acc + v);
            }
        }
        if (next_k == 0) return;
        first = next, k = next_k;
    }
}
