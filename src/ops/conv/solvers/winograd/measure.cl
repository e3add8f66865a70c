// Measures every tile of an image for guard.rs, whose tiles are always square. On images.cl and guard.h.
#if STAGE == INPUT
// Each sum of a tile takes one window of it. Those of the first `places` rows and columns count, as far as they lie in
// the target.
INLINE void measure_windows(const Chunk *chunk, Input image, const Tile *tile, const Grid *target, global float *to,
                            const int places) {
    const int window = SIDE + 1 - places;
    Lane across[SIDE][SIDE], least = INFINITY, peak = 0.0f;
    EACH_LINE(i, SIDE) {
        Lane line[SIDE];
        read_line(line, image, &chunk->grid, tile->plane, tile->row - chunk->pad + i, tile->column);
    UNROLL for (int j = 0; j < SIDE; j++) line[j] = magnitude(line[j]), peak = larger(peak, line[j]);
        UNROLL for (int j = 0; j < places; j++) {
            Lane sum = line[j];
            UNROLL for (int t = 1; t < window; t++) sum += line[j + t];
            across[i][j] = sum;
        }
    }
    UNROLL for (int j = 0; j < places; j++) {
        Lane column_least = INFINITY;
        UNROLL for (int i = 0; i < places; i++) {
            Lane sum = across[i][j];
            UNROLL for (int t = 1; t < window; t++) sum += across[i + t][j];
            if (!target || tile->row + i < target->height) column_least = smaller(column_least, sum);
        }
        const Lane outside = target ? 1.0f - if_in_target((Lane)1.0f, target, tile->column, j) : (Lane)0.0f;
        least = smaller(least, column_least + outside * FLT_MAX);
    }
    store_measures(to, chunk->point_stride, least, peak);
}

// These run first, so they also set the flags to "Winograd runs" and "the implicit GEMM is skipped".
#define MEASURE(target, places)                                                                      \
    if (GLOBAL_ID == 0) AT(int, flags)[0] = 0, AT(int, flags)[1] = 1;                         \
    EACH_TILE(index) {                                                                               \
        const Tile tile = tile_at(&chunk, index, false);                                                    \
        measure_windows(&chunk, image, &tile, target, AT(float, measures) + tile.offset, places);    \
    }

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
KERNEL(GROUP_SIZE) winograd_measure_gradient(Chunk chunk, Input image, BUFFER_OFFSET(measures)) {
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
    }
}
#endif
