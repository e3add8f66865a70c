// The epilogue of a work-group that is done with its stages, and so can stage its whole tile there. On half.h.
#define PITCH (TILE_N + 8)
#define STAGING_BYTES (TILE_M * PITCH * 4)
#define BLOCK_ROW(block) (64 * (WARPGROUP * BLOCKS + (block)))
#define PAIR_AT(block, i) ((BLOCK_ROW(block) + ACC_ROW(i)) * PITCH + ACC_COLUMN(i))
#define FOR_EACH_PAIR(block, i) \
    UNROLL for (int block = 0; block < BLOCKS; block++) UNROLL for (int i = 0; i < ACCUMULATORS; i += 2)
#define PAIR(block, i) ((float2)(acc[block * ACCUMULATORS + i], acc[block * ACCUMULATORS + i + 1]))

INLINE void store_tile(const Contraction *c, const Tile *tile, const Epilogue *epilogue, const float *acc,
                       local uchar *staging) {
    const Staged staged = {tile->row, tile->column, c->rows.count, c->columns.count, TILE_M, TILE_N,
                           PITCH,     THREADS,      ITEM};
#if CAN_STORE_NARROW
    if (STORES_NARROW(c, epilogue) && c->store_width > 1) {
        FOR_EACH_PAIR(block, i) {
            const int row = min(tile->row + BLOCK_ROW(block) + ACC_ROW(i), c->rows.count - 1);
            const int column = min(tile->column + ACC_COLUMN(i), c->columns.count - 2);
            *(local uint *)(staging + 2 * PAIR_AT(block, i)) = NARROWED(refine_pair(
                epilogue, epilogue->alpha * PAIR(block, i), CHANNEL_AND_PIXEL(c, tile->group, row, column)));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        local const Element *values = (local const Element *)staging;
        if (c->store_width == 8) FOR_EACH_STORE(staged, 8, "unroll 4", COPY_OUT(uint4))
        else FOR_EACH_STORE(staged, 4, "unroll 4", COPY_OUT(uint2))
        return;
    }
#endif
    FOR_EACH_PAIR(block, i) *(local float2 *)(staging + 4 * PAIR_AT(block, i)) = PAIR(block, i);
    barrier(CLK_LOCAL_MEM_FENCE);
    store_floats(c, tile, epilogue, staged, (local const float *)staging);
}
