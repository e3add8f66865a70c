// Hopper's loop for float32, on a B that prepare_tf32.cl has split. A work-group takes tile after tile. One warp
// steers the copy engine, which brings B. The warpgroups that multiply never wait for each other, so one of them stores
// while another keeps the tensor cores busy; and they load the next tile's first step before they store.
// Compile time: STAGES; REGISTERS, of a work-item that multiplies; and those of tf32_multiply.h and tf32_store.h.
#define MULTIPLIERS (TILE_M / 64)

#define IMAGE(tile, depth) image_at(c, TILE_N, (tile).group, (tile).column, depth)

#if WGMMA
// The registers hold only one step of A. Where that is over too soon to cover the memory's latency, A is called into
// the L2 cache.
#define PREFETCHES (A_VEC > 1 && (TILE_N <= 64 || !SPLIT))

INLINE void prefetch_a(const Contraction *c, const Tile *tile, int depth, global const Element *a) {
    const Position at = A_depth(c, min(depth + (A_ALONG_DEPTH ? 0 : LANE), tile->depth_end - 1));
    _Pragma("nounroll") for (int row = 0; row < TILE_M; row += 32) {
        const index_t offset = A_outer(c, tile, row + (A_ALONG_DEPTH ? LANE : 0), 1).offset + at.offset;
        asm volatile("prefetch.global.L2 [%0];" ::"l"(a + clamp(offset, (index_t)0, (index_t)c->spans[0] - 1)));
    }
}

INLINE void copy_stage(global const uchar *image, local uchar *stage, local ulong *gate) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 ::"r"(ADDRESS(stage)), "l"(image), "n"(STAGE_BYTES), "r"(ADDRESS(gate)) : "memory");
}

// A shallow B comes round to a stage that still holds it, so a lane for each stage remembers what it holds.
INLINE void steer(const Contraction *c, uint tiles, global const uchar *images, global const Element *a, Ring ring) {
    long held = -1;
    FOR_EACH_TILE(n, tiles) {
        const Tile tile = tile_at(c, n);
        long image = IMAGE(tile, tile.depth);
        _Pragma("nounroll") for (int depth = tile.depth; depth < tile.depth_end; depth += TILE_K, image++) {
            AWAIT(ring.free + ring.stage, ring.round ^ 1);
            if (LANE == ring.stage) {
                ARRIVE_EXPECTING(ring.full + ring.stage, image == held ? 0 : STAGE_BYTES);
                if (image != held) copy_stage(images + image * STAGE_BYTES, STAGE(ring), ring.full + ring.stage);
                held = image;
            }
            SYNC_WARP();
            if (PREFETCHES) prefetch_a(c, &tile, depth, a);
            advance(&ring);
        }
    }
}
#endif

KERNEL(THREADS) tf32_pipeline(uint tiles, PLACE(prepared), CONTRACTION_PARAMETERS) {
    local uchar storage[STAGES * STAGE_BYTES + SWIZZLE_BYTES] __attribute__((aligned(16)));
    local float rooms[ROOMS_FLOATS] __attribute__((aligned(16)));
    local Position tables[4 * MULTIPLIERS][TILE_K] __attribute__((aligned(16)));
    local ulong gates[2][STAGES];
    local uint4 exchange[EMULATED ? THREADS * 8 : 1];
    SKIP_FIRST_BUILD();
    RETURN_IF_SET(skip);
    const Contraction *c = &contraction;
    const Epilogue epilogue = EPILOGUE;
    Ring ring = {ALIGNED(storage), gates[0], gates[1], 0, 0};
    const uint warp = same_in_warp(ITEM / 32);
#if WGMMA
    open_gates(&ring, 1, 4 * MULTIPLIERS);
    if (warp >= 4 * MULTIPLIERS) {
        GIVE_UP_REGISTERS(32);
        if (warp == 4 * MULTIPLIERS) steer(c, tiles, AT(uchar, prepared), AT(Element, a), ring);
        return;
    }
    TAKE_REGISTERS(REGISTERS);
#endif

    // A round loads one step, of tile `ahead`, and multiplies the one before; the first round only loads.
    Tile ahead = {0};
    Position slots[A_SLOTS];
    A_Values values = {{{0.0f}}};
    Fragments fragments = {{(uint4)0}};
    float sums[SUMS], step_sums[SUMS];
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = step_sums[i] = 0.0f;
    int n = get_group_id(0) - get_num_groups(0), depth = 0;
    _Pragma("nounroll") for (;; depth += TILE_K) {
        const int current = n;
#if EMULATED
        global const uint4 *image = AT(uint4, prepared) + IMAGE(ahead, depth - TILE_K) * (STAGE_BYTES / 16);
        for (int i = ITEM; current >= 0 && i < STAGE_BYTES / 16; i += THREADS)
            ((local uint4 *)STAGE(ring))[i] = image[i];
#endif
        if (depth >= ahead.depth_end) {
            n += get_num_groups(0);
            ahead = tile_at(c, n < tiles ? n : 0);
            if (n >= tiles) ahead.depth_end = 0;
            depth = ahead.depth;
            A_locate_slots(c, &ahead, slots);
        }
        if (HAS_TABLE) {
            SYNC_WARP();
            tables[warp][LANE] = A_depth(c, depth + LANE);
            SYNC_WARP();
        }
        if (current >= 0) split_a(values, fragments);  // the test keeps the split ahead of the loads
        A_fetch(c, &ahead, AT(Element, a), slots, tables[warp], depth, values);
        if (current < 0) continue;

        AWAIT(ring.full + ring.stage, ring.round);
        BEGIN_PRODUCTS();
        multiply(fragments, STAGE(ring), SPLIT ? step_sums : sums, exchange);
        END_PRODUCTS();
        AWAIT_PRODUCTS(0);
        HOLD_SUMS(SPLIT ? step_sums : sums);
        if (LANE == 0) ARRIVE(ring.free + ring.stage);
        advance(&ring);
        ADD_STEP(sums, step_sums);
        if (n == current) continue;

        const Tile tile = tile_at(c, current);
        store_sums(c, &tile, &epilogue, sums, AT(Element, a), AT(Element, b), rooms);
        if (n >= tiles) break;
        UNROLL for (int i = 0; i < SUMS; i++) sums[i] = 0.0f;
    }
}
