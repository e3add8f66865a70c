// out = (A B) C, where A B is 64 x 64 and out is 64 x 128. All hold small integers, so every sum is exact.
#define AT_K(panels, mn, k) ((local half *)(panels + byte_of(true, mn, k)))

INLINE void fill(local uchar *panels, int matrix, int lines) {
    for (int i = ITEM; i < lines * MMA_K; i += THREADS) {
        const int line = i / MMA_K, k = i % MMA_K;
        vstore_half((matrix + 7 * line + line * k) % 5 - 2.0f, 0, AT_K(panels, line, k));
    }
}

INLINE void gemm(local const uchar *a, local const uchar *b, float *acc, const int n) {
    FENCE_ASYNC_PROXY();
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < n / 2; i++) acc[i] = 0.0f;
    mma((Operand){a, true}, (Operand){b, true}, acc, 1, n);
    MMA_WAIT(0);
    mma_hold(acc, n);
    barrier(CLK_LOCAL_MEM_FENCE);
}

KERNEL(THREADS) chain(global float *out) {
    local uchar storage[4 * PANEL_BYTES + SWIZZLE_BYTES] __attribute__((aligned(16)));
    BEGIN_KERNEL();
    local uchar *a = SWIZZLE_ALIGNED(storage), *b = a + PANEL_BYTES, *c = b + PANEL_BYTES;
    fill(a, 0, 64), fill(b, 1, 64), fill(c, 2, 128);
    float first[32], second[64];
    gemm(a, b, first, 64);
    UNROLL for (int i = 0; i < 32; i++) vstore_half(first[i], 0, AT_K(a, ACC_ROW(i), ACC_COLUMN(i)));
    gemm(a, c, second, 128);
    UNROLL for (int i = 0; i < 64; i++) out[ACC_ROW(i) * 128 + ACC_COLUMN(i)] = second[i];
}
