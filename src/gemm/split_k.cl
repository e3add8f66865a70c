// The reduction of split-K and stream-K. It adds up the partial sums, always in the same order, and runs the epilogue. With no
// parts, it finishes a GEMM that has no K. Each part is packed: groups, rows, columns.
// A work-item takes `run` vectors. Compile time: THREADS.
KERNEL(THREADS)
reduce_split_k(Contraction contraction, BUFFER_OFFSET(skip), BUFFER_OFFSET(parts), StreamK stream, int most_parts,
               long vectors, int sharers, int run, EPILOGUE_PARAMETERS) {
    local OutVector shares[THREADS];
    RETURN_IF_SET(skip);
    const Contraction *c = &contraction;
    const Epilogue epilogue = EPILOGUE;
    // Where there are few sums and many parts, `sharers` work-items take each sum's parts in turn. `run` is then 1.
    const int across = THREADS / sharers, item = get_local_id(0);
    _Pragma("nounroll") for (int done = 0; done < run; done++) {
        const index_t vector = ((index_t)GROUP_ID * run + done) * across + item % across;
        index_t group = vector * OUT_VEC;
        const int column = divmod(&group, c->inner_tiles), row = divmod(&group, c->outer_tiles);
        OutVector sum = 0.0f;
        if (vector < vectors) {
            const int count = stream.all_steps > 0 ? count_parts(&stream, row, column, group) : most_parts;
            global const float *start = AT(float, parts) + vector * OUT_VEC;
#if !DEVICE_CPU
#pragma unroll 4
#endif
            for (int part = item / across; part < count; part += sharers)
                sum += LOAD(f32, OUT_VEC, start + part * vectors * OUT_VEC);
        }
#if THREADS > 1
        shares[item] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int other = item + across; other < THREADS && item < across; other += across) sum += shares[other];
#endif
        if (vector < vectors && item < across) {
            const index_t offset = group * (index_t)c->group_strides[2] + out_row(c, row) + out_column(c, column);
            finish(&epilogue, sum, offset, CHANNEL_AND_PIXEL(c, group, row, column));
        }
    }
}
