// The epilogue of a work-group that is done with its stages, and so can stage its whole tile there. On half.h.
#define PITCH (TILE_N + 8)
#define STAGING_BYTES (TILE_M * PITCH * 4)
#define PAIR_ROW(i) (64 * WARPGROUP * BLOCKS + MMA_ROW(i, BLOCKS, TILE_N))
#define PAIR_AT(i) (PAIR_ROW(i) * PITCH + MMA_COLUMN(i, TILE_N))
#define FOR_EACH_PAIR(i) UNROLL for (int i = 0; i < BLOCKS * ACCUMULATORS; i += 2)
#define PAIR(i) ((float2)(acc[i], acc[i + 1]))

INLINE void store_tile(const Contraction *c, const Tile *tile, const Epilogue *epilogue, const float *acc,
                       local uchar *staging) {
    const Staged staged = {tile->row, tile->column, c->rows.count, c->columns.count, TILE_M, TILE_N,
                           PITCH,     THREADS,      ITEM};
#if CAN_STORE_NARROW
    if (STORES_NARROW(c, epilogue) && c->store_width > 1) {
        FOR_EACH_PAIR(i) {
            const int row = min(tile->row + PAIR_ROW(i), c->rows.count - 1);
            const int column = min(tile->column + MMA_COLUMN(i, TILE_N), c->columns.count - 2);
            *(local uint *)(staging + 2 * PAIR_AT(i)) = NARROWED(
                refine_pair(epilogue, epilogue->alpha * PAIR(i), CHANNEL_AND_PIXEL(c, tile->group, row, column)));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        local const Element *values = (local const Element *)staging;
        if (c->store_width == 8) FOR_EACH_STORE(staged, 8, "unroll 4", COPY_OUT(uint4))
        else FOR_EACH_STORE(staged, 4, "unroll 4", COPY_OUT(uint2))
        return;
    }
#endif
    FOR_EACH_PAIR(i) *(local float2 *)(staging + 4 * PAIR_AT(i)) = PAIR(i);
    barrier(CLK_LOCAL_MEM_FENCE);
    store_floats(c, tile, epilogue, staged, (local const float *)staging);
}
