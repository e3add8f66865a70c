// Measures every tile of an image for guard.rs, whose tiles are always square. On images.cl and guard.h.
#if STAGE == INPUT
// Each sum of a tile takes one window of it. Those of the first `places` rows and columns count, as far as they lie in
// the target. `across` has the sums along the rows.
INLINE Lane least_window(Lane across[SIDE][SIDE], const Tile *tile, const Grid *target, const int places) {
    Lane least = INFINITY;
    UNROLL for (int j = 0; j < places; j++) {
        Lane column_least = INFINITY;
        UNROLL for (int i = 0; i < places; i++) {
            Lane sum = across[i][j];
            UNROLL for (int t = 1; t < SIDE + 1 - places; t++) sum += across[i + t][j];
            if (!target || tile->row + i < target->height) column_least = smaller(column_least, sum);
        }
        const Lane outside = target ? 1.0f - if_in_target((Lane)1.0f, target, tile->column, j) : (Lane)0.0f;
        least = smaller(least, column_least + outside * FLT_MAX);
    }
    return least;
}

// Tiles overlap, so a GPU's work-item goes down a strip of them, and reads each row once. Gives the strip's peak.
#define NEW_ROWS (DEVICE_CPU ? SIDE : TILE)
INLINE Lane measure_strip(const Chunk *chunk, Input image, Tile tile, const Grid *target, global float *measures,
                          const int places) {
    Lane across[SIDE][SIDE] = {{0.0f}}, peaks[SIDE] = {0.0f}, largest = 0.0f;
    const index_t top = tile.row, end = min(top + TILE * chunk->strip, TILE * chunk->column_tiles);
    tile.row -= (SIDE - 1) / NEW_ROWS * TILE;
    _Pragma("nounroll") do {
        UNROLL for (int i = 0; i < SIDE - NEW_ROWS; i++) {
            peaks[i] = peaks[i + TILE];
            UNROLL for (int j = 0; j < places; j++) across[i][j] = across[i + TILE][j];
        }
        EACH_LINE(new_row, NEW_ROWS) {
            const int i = SIDE - NEW_ROWS + new_row;
            Lane line[SIDE], peak = 0.0f;
            read_line(line, image, &chunk->grid, tile.plane, tile.row - chunk->pad + i, tile.column);
            UNROLL for (int j = 0; j < SIDE; j++) line[j] = magnitude(line[j]), peak = larger(peak, line[j]);
            peaks[i] = peak;
            UNROLL for (int j = 0; j < places; j++) {
                Lane sum = line[j];
                UNROLL for (int t = 1; t < SIDE + 1 - places; t++) sum += line[j + t];
                across[i][j] = sum;
            }
        }
        if (tile.row < top) continue;
        Lane peak = peaks[0];
        UNROLL for (int i = 1; i < SIDE; i++) peak = larger(peak, peaks[i]);
        store_measures(measures + tile.offset, chunk->point_stride, least_window(across, &tile, target, places), peak);
        largest = larger(largest, peak);
        tile.offset += chunk->row_tiles * chunk->tile_stride;
    } while (!DEVICE_CPU && (tile.row += TILE) < end);
    return largest;
}

// These run first, so they also set the flags to "Winograd runs" and "the implicit GEMM is skipped".
#define MEASURE(target, places)                                                                      \
    if (GLOBAL_ID == 0) AT(int, flags)[0] = 0, AT(int, flags)[1] = 1;                         \
    Lane largest = 0.0f; \
    EACH_TILE(index) {                                                                               \
        const Tile tile = tile_at(&chunk, index, false);                                                    \
        largest = larger(largest, measure_strip(&chunk, image, tile, target, AT(float, measures), places));    \
    } \
    RAISE_BOUND(flags, STAGE == GRADIENT_OF_OUTPUT, IMAGE_GAIN * largest);

KERNEL(GROUP_SIZE)
winograd_measure_for_outputs(Chunk chunk, Input image, BUFFER_OFFSET(measures), BUFFER_OFFSET(flags), long height, long width) {
    const Grid target = {.height = height, .width = width};
    MEASURE(&target, TILE)
}

#if FILTER == 3 || IS_1D
KERNEL(GROUP_SIZE) winograd_measure_for_taps(Chunk chunk, Input image, BUFFER_OFFSET(measures), BUFFER_OFFSET(flags)) {
    MEASURE(0, FILTER)
}
#endif

#elif STAGE == GRADIENT_OF_OUTPUT
// A tile that overhangs the plane holds zeros, and so adds nothing to the lower bound.
KERNEL(GROUP_SIZE) winograd_measure_gradient(Chunk chunk, Input image, BUFFER_OFFSET(measures), BUFFER_OFFSET(flags)) {
    Lane largest = 0.0f;
    EACH_TILE(index) {
        const Tile tile = tile_at(&chunk, index, false);
        Lane least = INFINITY, peak = 0.0f;
        EACH_LINE(i, TILE) {
            Lane line[TILE];
            read_line(line, image, &chunk.grid, tile.plane, tile.row + i, tile.column);
            UNROLL for (int j = 0; j < TILE; j++)
                least = smaller(least, magnitude(line[j])), peak = larger(peak, magnitude(line[j]));
        }
        store_extremes(AT(float, measures) + tile.offset, chunk.point_stride, least, peak, TILE * TILE);
        largest = larger(largest, peak);
    }
    RAISE_BOUND(flags, STAGE == GRADIENT_OF_OUTPUT, IMAGE_GAIN * largest);
}
#endif
