// Winograd's transforms of the images.
// Compile time: those of lines.h and transforms.h; GROUP_SIZE; STAGE; PAD_W, for the INPUT stage.
#define INPUT 0
#define GRADIENT_OF_OUTPUT 1
#define OUTPUT 2

// A chunk is a run of rows of tiles, counted through the whole batch: image by image, or for 1-D tiles the images
// first, so that a filter's next row is always as many tiles further on. The guard counts strips of rows in their place.
typedef struct {
    Divisor across, period, channel_lanes, rows;
    Grid grid;
    index_t first_row, row_tiles, pad, count, run, point_stride, channel_stride, tile_stride, store_width, strip,
        column_tiles, k_is_tiles;
} Chunk;

typedef struct {
    index_t channel, plane, row, column, number, offset;
} Tile;

// A CPU's vector along a row may hold more tiles than the row has. The same work-item then stores the next row over
// the surplus, and after the last row there is room to spare.
INLINE Tile tile_at(const Chunk *chunk, index_t index, const bool is_1d) {
    Tile tile;
    if (ALONG_CHANNELS) tile.channel = divmod(&index, chunk->channel_lanes) * LANES;
    tile.column = divmod(&index, chunk->across) * BLOCK_LANES;
    index_t row = ALONG_CHANNELS ? index : divmod(&index, chunk->rows);
    if (!ALONG_CHANNELS) tile.channel = index;
    index_t slow = chunk->first_row + row;
    const index_t fast = divmod(&slow, chunk->period);
    tile.row = is_1d ? slow : TILE * chunk->strip * fast;
    if (!is_1d && chunk->strip > 1) row = slow * chunk->column_tiles + chunk->strip * fast;
    tile.plane = plane_at(&chunk->grid, is_1d ? fast : slow, tile.channel, 0);
    tile.number = row * chunk->row_tiles + tile.column;
    tile.offset = tile.channel * chunk->channel_stride + tile.number * chunk->tile_stride;
    return tile;
}

#define EACH_TILE(index) \
    for (index_t index = GLOBAL_ID * chunk.run, end = min(index + chunk.run, chunk.count); index < end; index++)

#if STAGE != OUTPUT
#if STAGE == INPUT
#define SPAN SIDE
#define spread_line spread_input
#else
#define SPAN TILE
#define spread_line spread_gradient
#endif
DEFINE_READ(read_line, (-PAD_W), SPAN, TILE, TARGET_VEC, LANES)

KERNEL(GROUP_SIZE) winograd_spread(Chunk chunk, BUFFER_OFFSET(skip), Input image, BUFFER_OFFSET(points)) {
    RETURN_IF_SET(skip);
    const float scale = SCALE_OF(skip, STAGE == GRADIENT_OF_OUTPUT);
    EACH_TILE(index) {
        const Tile tile = tile_at(&chunk, index, IS_1D);
        Lane rows[SPAN][SIDE];
        EACH_LINE(i, TILE_ROWS(SPAN)) {
            Lane line[SPAN];
            read_line(line, image, &chunk.grid, tile.plane, tile.row - chunk.pad + i, tile.column);
            spread_line(line, rows[i]);
        }
        const Halves halves = {scale, chunk.k_is_tiles ? tile.number : tile.channel,
                               chunk.k_is_tiles ? chunk.tile_stride : chunk.channel_stride};
        SPREAD_COLUMNS(rows, TILE_ROWS(SPAN), spread_line, tile.offset, chunk.point_stride, halves)
    }
}

#else
#if LANES == 1
// Whether a row is one vector is an argument, since a network has planes of every kind.
INLINE void write_row(const Epilogue *e, const float *line, const Chunk *chunk, index_t start, const Tile *tile) {
    const index_t left = chunk->grid.width - tile->column * TILE, stride = chunk->grid.stride.column;
    start += tile->column * TILE * stride;
    if (chunk->store_width == TILE) {
        finish(e, VLOAD(OUT_VEC, line), start, tile->channel, 0);
    } else {
    UNROLL for (int j = 0; j < TILE; j++)
            if (j < left) finish_one(e, line[j], start + j * stride, tile->channel, 0);
    }
}
#else
#define write_row(e, line, chunk, start, tile) \
    write_line(e, line, &(chunk)->grid, start, (tile)->column, (tile)->channel)
#endif

// Where a GPU's work-items cannot store vectors, they would each write a few bytes of many sectors. So the rows go
// through local memory, and neighbouring work-items store neighbouring elements.
#define CAN_STAGE (LANES == 1 && !ALONG_CHANNELS && !DEVICE_CPU)

typedef struct {
    index_t start, channel;
    short rows, columns;
} StagedTile;

INLINE void write_staged(const Epilogue *e, const Grid *grid, local const StagedTile *tiles,
                         local const float *values) {
    UNROLL for (int j = 0; j < TILE; j++) {
        const uint at = j * GROUP_SIZE + ITEM, column = at % TILE;
        const StagedTile tile = tiles[at / TILE];
        UNROLL for (int i = 0; i < TILE_ROWS(TILE); i++) {
            const index_t offset = tile.start + i * grid->stride.row + column * grid->stride.column;
            if (i < tile.rows && column < tile.columns) finish_one(e, values[i * GROUP_SIZE * TILE + at], offset, tile.channel, 0);
        }
    }
}

KERNEL(GROUP_SIZE) winograd_gather(Chunk chunk, BUFFER_OFFSET(skip), BUFFER_OFFSET(points), EPILOGUE_PARAMETERS) {
    RETURN_IF_SET(skip);
    const Epilogue epilogue = EPILOGUE;
    const float unscale = UNSCALE(skip);
#if CAN_STAGE
    local StagedTile tiles[GROUP_SIZE];
    local FLOATS(TILE) staged[TILE_ROWS(TILE)][GROUP_SIZE];
    tiles[ITEM].rows = 0;
#endif
    EACH_TILE(index) {
        const Tile tile = tile_at(&chunk, index, IS_1D);
        Lane rows[TILE][SIDE];
        GATHER_COLUMNS(rows, TILE_ROWS(TILE), gather_output, tile.offset, chunk.point_stride)
        EACH_LINE(i, TILE_ROWS(TILE)) {
            Lane line[TILE];
            gather_output(rows[i], line);
            UNROLL for (int j = 0; j < TILE; j++) line[j] *= unscale;
            const index_t start = tile.plane + (tile.row + i) * chunk.grid.stride.row;
#if CAN_STAGE
            staged[i][ITEM] = VLOAD(TILE, line);
            if (i == 0)
                tiles[ITEM] = (StagedTile){start + tile.column * TILE * chunk.grid.stride.column, tile.channel,
                                           min(chunk.grid.height - tile.row, (index_t)TILE),
                                           min(chunk.grid.width - tile.column * TILE, (index_t)TILE)};
            if (chunk.store_width < TILE) continue;
#endif
            if (i == 0 || tile.row + i < chunk.grid.height) write_row(&epilogue, line, &chunk, start, &tile);
        }
    }
#if CAN_STAGE
    barrier(CLK_LOCAL_MEM_FENCE);
    if (chunk.store_width < TILE) write_staged(&epilogue, &chunk.grid, tiles, (local const float *)staged);
#endif
}
#endif
