// The multistage kernel for half and bfloat16, on any architecture with an MMA. All the work-items of a work-group both
// load and multiply. Operands of any strides stream through STAGES buffers, MMA_K at a time.
// On multistage_steps.h, or under IN_SLICES on multistage_slices.h, which also takes stream-K.
#define STORAGE_BYTES (STAGES * STAGE_BYTES > STAGING_BYTES ? STAGES * STAGE_BYTES : STAGING_BYTES)

KERNEL(THREADS) multistage_gemm(StreamK stream, CONTRACTION_PARAMETERS) {
    local uchar storage[STORAGE_BYTES + SWIZZLE_BYTES] __attribute__((aligned(32)));
    local Tables tables;
    BEGIN_KERNEL();
    RETURN_IF_SET(skip);
    const Epilogue epilogue = EPILOGUE;
    const bool is_streamed = IN_SLICES && stream.all_steps > 0;
    int step = first_step(&stream);
    _Pragma("nounroll") while (true) {
        const Tile tile = is_streamed ? next_part(&contraction, &stream, &step, TILE_K) : own_tile(&contraction);
        Accumulator acc[BLOCKS * ACCUMULATORS];
        mainloop(&contraction, &tile, AT(Element, a), AT(Element, b), SWIZZLE_ALIGNED(storage), &tables, acc);
        AS_FLOATS(sums, acc, BLOCKS * ACCUMULATORS);
        store_tile(&contraction, &tile, &epilogue, sums, SWIZZLE_ALIGNED(storage));
        if (!is_streamed || step == end_step(&stream)) break;
    }
}
