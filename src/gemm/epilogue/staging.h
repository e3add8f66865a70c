// Accumulators leave through a staging buffer in local memory. Its lines run as the output does, so that each global
// store is a whole vector. Compile time: OUT_ALONG_ROWS; COLUMNS_IN_TABLE, if defined.
#define ACCUMULATORS (TILE_N / 2)  // of one work-item in one block

typedef struct {
    int row, column;           // of the first element, in the whole GEMM
    int row_end, column_end;   // elements from these on are not stored
    int lines, length, pitch;  // in elements
    int team, member;          // how many work-items store them, and which of those this is
    local const int *table;
    int row_start;  // with a table, those before this one are not stored either
} Staged;

// Its columns are consecutive, unless COLUMNS_IN_TABLE: then a table has an entry for each, or -1 if it is not stored.
// An entry is the column's offset where that will do, and otherwise its number.
#ifdef COLUMNS_IN_TABLE
#define ENTRY_IS_OFFSET (!INDEX_64 && OUT_VEC > 1)
#define COLUMN_AT(staged, j) staged.table[j]
#define EXISTS(staged, row, column) ((row >= staged.row_start) & (column >= 0))
#else
#define ENTRY_IS_OFFSET 0
#define COLUMN_AT(staged, j) (staged.column + (j))
#define EXISTS(staged, row, column) (column < staged.column_end)
#endif
#define COLUMN_OFFSET(c, column) (ENTRY_IS_OFFSET ? (column) : out_column(c, column))

// Runs `statement` for each `batch` of lines. A work-item's vectors in it lie at `along`, in every `step`-th from
// `done`.
#define FOR_EACH_BATCH(staged, width, batch, unroll, statement)                                      \
    {                                                                                                \
        const int lanes = staged.length / width < staged.team ? staged.length / width : staged.team; \
        const int step = staged.team / lanes;                                                        \
        _Pragma("nounroll") for (int pass = 0; pass < staged.length / width / lanes; pass++) {       \
            const int along = (pass * lanes + (uint)staged.member % lanes) * width;                  \
            _Pragma(unroll) for (int done = 0; done < staged.lines; done += batch * step) statement  \
        }                                                                                            \
    }

// Runs `statement` if vector i of a batch lies in the output, with its `row`, `column`, `offset`, and `at` in `staged`.
#define IF_STORED(staged, i, statement)                                                                     \
    {                                                                                                       \
        const int line = done + (i) * step + (uint)staged.member / lanes, at = line * staged.pitch + along; \
        const int row = staged.row + (OUT_ALONG_ROWS ? along : line);                                       \
        const int column = COLUMN_AT(staged, OUT_ALONG_ROWS ? line : along);                                \
        const index_t offset = tile->out + out_row(c, row) + COLUMN_OFFSET(c, column);                      \
        if ((row < staged.row_end) & EXISTS(staged, row, column)) statement;                                \
    }

#define FOR_EACH_STORE(staged, width, unroll, statement) \
    FOR_EACH_BATCH(staged, width, 1, unroll, IF_STORED(staged, 0, statement))

// These are for floats that are staged at `values`.
#define STAGED(width) (*(local const FLOATS(width) *)(values + at))
#define STORE_UNFINISHED(width) STORE(f32, width, STAGED(width), (global float *)epilogue->out + offset)

// Through the whole epilogue. A batch of old values is loaded first, since each load would otherwise wait for a store.
#define FINISH_STAGED(staged, width, batch, finisher)                                                    \
    FOR_EACH_BATCH(staged, width, batch, "nounroll", {                                                   \
        FLOATS(width) old[batch];                                                                        \
        UNROLL for (int i = 0; i < batch; i++) old[i] = 0.0f;                                            \
        if (epilogue->beta != 0.0f)                                                                      \
            UNROLL for (int i = 0; i < batch; i++)                                                       \
                IF_STORED(staged, i, old[i] = LOAD(OUT, width, epilogue->old + offset))                  \
                    UNROLL for (int i = 0; i < batch; i++)                                               \
                        IF_STORED(staged, i,                                                             \
                                  JOIN(finisher, _with)(epilogue, STAGED(width), old[i], offset,         \
                                                        CHANNEL_AND_PIXEL(c, tile->group, row, column))) \
    })

INLINE void finish_staged(const Contraction *c, const Tile *tile, const Epilogue *epilogue, const Staged staged,
                          local const float *values) {
    if (OUT_VEC > 1 && c->store_width > 1) FINISH_STAGED(staged, OUT_VEC, 4, finish)
    else FINISH_STAGED(staged, 1, 4, finish_one)
}
