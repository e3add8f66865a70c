// The persistent, warp-specialized main loop for float32, on a B that tf32_prepare.cl has split. One producer warp
// brings B by TMA. The consumer warpgroups never wait for each other, so one's epilogue overlaps another's MMAs; and
// they load the next tile's first step before their epilogue.
// Compile time: STAGES; REGISTERS, of a consumer's work-item; and those of tf32_operands.h and the epilogue.
#define CONSUMERS (TILE_M / 64)

#define IMAGE(tile, k) image_at(c, TILE_N, (tile).group, (tile).column, k)

#if HAS_PRODUCER_WARPS
// The registers hold only one step of A. Where that is over too soon to cover the memory's latency, A is prefetched
// into L2.
#define PREFETCHES (A_VEC > 1 && (TILE_N <= 64 || !IS_3X))

INLINE void prefetch_a(const Contraction *c, const Tile *tile, int k, global const Element *a) {
    const Position at = A_k(c, min(k + (A_K_MAJOR ? 0 : LANE), tile->k_end - 1));
    _Pragma("nounroll") for (int row = 0; row < TILE_M; row += 32) {
        const index_t offset = A_outer(c, tile, row + (A_K_MAJOR ? LANE : 0), 1).offset + at.offset;
        PREFETCH_L2(a + clamp(offset, (index_t)0, (index_t)c->spans[0] - 1));
    }
}

// With small K, a stage may already hold this tile of B, and then the load is skipped. Lane i remembers stage i's.
INLINE void produce(const Contraction *c, uint tiles, global const uchar *images, global const Element *a,
                    Pipeline pipeline) {
    long held = -1;
    FOR_EACH_TILE(n, tiles, get_num_groups(0)) {
        const Tile tile = tile_at(c, n);
        long image = IMAGE(tile, tile.k);
        _Pragma("nounroll") for (int k = tile.k; k < tile.k_end; k += TILE_K, image++) {
            WAIT_EMPTY(pipeline);
            if (LANE == pipeline.stage) {
                MBARRIER_ARRIVE_EXPECTING(pipeline.full + pipeline.stage, image == held ? 0 : STAGE_BYTES);
                if (image != held)
                    TMA_LOAD_BYTES(STAGE(pipeline), images + image * STAGE_BYTES, STAGE_BYTES,
                                   pipeline.full + pipeline.stage);
                held = image;
            }
            SYNC_WARP();
            if (PREFETCHES) prefetch_a(c, &tile, k, a);
            advance(&pipeline);
        }
    }
}
#endif

INLINE void fill_table(const Contraction *c, int k, local Position *table) {
    if (!HAS_TABLE) return;
    SYNC_WARP();
    table[LANE] = A_k(c, REPEATS_LAST_K ? min(k + LANE, c->k.count - 1) : k + LANE);
    SYNC_WARP();
}

KERNEL(THREADS) tf32_warp_specialized_gemm(uint tiles, BUFFER_OFFSET(prepared), CONTRACTION_PARAMETERS) {
    local uchar storage[STAGES * STAGE_BYTES + SWIZZLE_BYTES] __attribute__((aligned(16)));
    local float staging[STAGING_FLOATS] __attribute__((aligned(16)));
    local Position tables[4 * CONSUMERS][TILE_K] __attribute__((aligned(16)));
    local ulong mbarriers[2][STAGES];
    local uint4 exchange[TF32_EXCHANGE];
    BEGIN_KERNEL();
    RETURN_IF_SET(skip);
    const Contraction *c = &contraction;
    const Epilogue epilogue = EPILOGUE;
    Pipeline pipeline = {SWIZZLE_ALIGNED(storage), mbarriers[0], mbarriers[1], 0, 0};
    const uint warp = warp_uniform(ITEM / 32);
#if HAS_PRODUCER_WARPS
    init_pipeline(&pipeline, 1, 4 * CONSUMERS);
    if (warp >= 4 * CONSUMERS) {
        GIVE_UP_REGISTERS(32);
        if (warp == 4 * CONSUMERS) produce(c, tiles, AT(uchar, prepared), AT(Element, a), pipeline);
        return;
    }
    TAKE_REGISTERS(REGISTERS);
    // Or the assembler would work these out again in each step, from a register that is slow to read.
    pipeline.stages = uniform_address(pipeline.stages);
    pipeline.full = uniform_address(pipeline.full);
    pipeline.empty = pipeline.full + STAGES;
#endif

    // An iteration loads one step, of tile `ahead`, and multiplies the one before; the first only loads.
    Tile ahead = {0};
    Position slots[A_SLOTS];
    A_Values values = {{{0.0f}}};
    Fragments fragments = {{(uint4)0}};
    float acc[ACCUMULATORS], step_acc[ACCUMULATORS];
    UNROLL for (int i = 0; i < ACCUMULATORS; i++) acc[i] = step_acc[i] = 0.0f;
    int n = get_group_id(0) - get_num_groups(0), k = 0;
    _Pragma("nounroll") for (;; k += TILE_K) {
        const int current = n;
#if !HAS_PRODUCER_WARPS
        global const uint4 *image = AT(uint4, prepared) + IMAGE(ahead, k - TILE_K) * (STAGE_BYTES / 16);
        for (int i = ITEM; current >= 0 && i < STAGE_BYTES / 16; i += THREADS)
            ((local uint4 *)STAGE(pipeline))[i] = image[i];
#endif
        if (k >= ahead.k_end) {
            n += get_num_groups(0);
            ahead = tile_at(c, n < tiles ? n : 0);
            if (n >= tiles) ahead.k_end = 0;
            k = ahead.k;
            A_locate_slots(c, &ahead, slots);
            fill_table(c, k, tables[warp]);
        }
        if (current >= 0) split_a(values, fragments);  // the test keeps the split ahead of the loads
        A_fetch(c, &ahead, AT(Element, a), slots, tables[warp], k, values);
        if (current < 0) {
            fill_table(c, k + TILE_K, tables[warp]);
            continue;
        }

        WAIT_FULL(pipeline);
        mma_tf32(fragments, STAGE(pipeline), IS_3X ? step_acc : acc, TILE_N, TERMS, exchange);
        fill_table(c, k + TILE_K, tables[warp]);  // while the last MMAs run
        MMA_WAIT(0);
        mma_hold(IS_3X ? step_acc : acc, TILE_N);
        if (LANE == 0) MBARRIER_ARRIVE(pipeline.empty + pipeline.stage);
        advance(&pipeline);
        ADD_STEP(acc, step_acc);
        if (n == current) continue;

        const Tile tile = tile_at(c, current);
        store_block(c, &tile, &epilogue, acc, AT(Element, a), AT(Element, b), staging);
        if (n >= tiles) break;
        UNROLL for (int i = 0; i < ACCUMULATORS; i++) acc[i] = 0.0f;
    }
}
