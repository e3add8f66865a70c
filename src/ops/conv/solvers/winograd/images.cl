// Winograd's F(2x2, 3x3): the transforms of the images. A tile of 2x2 outputs has 16 points, each in its own matrix.
//   y = At [(G w Gt) . (Bt x B)] A        dw = Gt [sum of (A dy At) . (Bt x B)] G
//   Bt = 1  0 -1  0      At = 1  1  1  0
//        0  1  1  0           0  1 -1 -1
//        0 -1  1  0
//        0  1  0 -1
// Compile time: those of lines.h; GROUP_SIZE; STAGE; PAD_W, for the INPUT stage.
#define INPUT 0
#define GRADIENT_OF_OUTPUT 1
#define OUTPUT 2

// A chunk is a run of rows of tiles, counted through the whole batch.
typedef struct {
    Divisor across, down, channel_lanes, rows;
    Grid grid;
    index_t first_row, row_tiles, pad, count, run, point_stride, channel_stride, tile_stride;
} Chunk;

typedef struct {
    index_t channel, plane, row, column, offset;
} Tile;

// A CPU's vector along a row may hold more tiles than the row has. The same work-item then stores the next row over
// the surplus, and after the last row there is room to spare.
INLINE Tile tile_at(const Chunk *chunk, index_t index) {
    Tile tile;
    if (ALONG_CHANNELS) tile.channel = take_digit(&index, chunk->channel_lanes) * LANES;
    tile.column = take_digit(&index, chunk->across) * BLOCK_LANES;
    const index_t row = ALONG_CHANNELS ? index : take_digit(&index, chunk->rows);
    if (!ALONG_CHANNELS) tile.channel = index;
    index_t image = chunk->first_row + row;
    tile.row = 2 * take_digit(&image, chunk->down);
    tile.plane = plane_at(&chunk->grid, image, tile.channel, 0);
    tile.offset = tile.channel * chunk->channel_stride + (row * chunk->row_tiles + tile.column) * chunk->tile_stride;
    return tile;
}

#define EACH_TILE(index) \
    for (index_t index = get_global_id(0) * chunk.run, end = min(index + chunk.run, chunk.count); index < end; index++)

#if STAGE != OUTPUT
#if STAGE == INPUT
#define SIDE 4
#define SPREAD(v0, v1, v2, v3) {v0 - v2, v1 + v2, v2 - v1, v1 - v3}
DEFINE_READ(read_line, (-PAD_W), 4, 2, TARGET_VEC, LANES)
#else
#define SIDE 2
#define SPREAD(v0, v1, v2, v3) {v0, v0 + v1, v0 - v1, -v1}
DEFINE_READ(read_line, 0, 2, 2, TARGET_VEC, LANES)
#endif

KERNEL(GROUP_SIZE) winograd_spread(Chunk chunk, Input image, PLACE(points)) {
    EACH_TILE(index) {
        const Tile tile = tile_at(&chunk, index);
        Lane rows[SIDE][4];
        EACH_LINE(i, SIDE) {
            Lane line[SIDE];
            read_line(line, image, &chunk.grid, tile.plane, tile.row - chunk.pad + i, tile.column);
            const Lane spread[4] = SPREAD(line[0], line[1], line[2], line[3]);
            UNROLL for (int j = 0; j < 4; j++) rows[i][j] = spread[j];
        }
        UNROLL for (int j = 0; j < 4; j++) {
            const Lane spread[4] = SPREAD(rows[0][j], rows[1][j], rows[2][j], rows[3][j]);
            UNROLL for (int i = 0; i < 4; i++)
                STORE(f32, LANES, spread[i], AT(float, points) + (tile.offset + (4 * i + j) * chunk.point_stride));
        }
    }
}

#else
KERNEL(GROUP_SIZE) winograd_gather(Chunk chunk, PLACE(points), EPILOGUE_PARAMETERS) {
    const Epilogue epilogue = EPILOGUE;
    EACH_TILE(index) {
        const Tile tile = tile_at(&chunk, index);
        Lane rows[2][4];
        UNROLL for (int j = 0; j < 4; j++) {
            Lane v[4];
            UNROLL for (int i = 0; i < 4; i++)
                v[i] = LOAD(f32, LANES, AT(float, points) + (tile.offset + (4 * i + j) * chunk.point_stride));
            rows[0][j] = v[0] + v[1] + v[2];
            rows[1][j] = v[1] - v[2] - v[3];
        }
        UNROLL for (int i = 0; i < 2; i++) {
            const Lane line[2] = {rows[i][0] + rows[i][1] + rows[i][2], rows[i][1] - rows[i][2] - rows[i][3]};
            const index_t start = tile.plane + (tile.row + i) * chunk.grid.stride.row;
            if (i == 0 || tile.row + i < chunk.grid.height)
                write_line(&epilogue, line, &chunk.grid, start, tile.column, tile.channel);
        }
    }
}
#endif
