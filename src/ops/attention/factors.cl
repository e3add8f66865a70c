// Gathers the numbers that MIOpen's attention problem keeps in device memory. An absent factor is 1.
#define FACTOR(name) (name##_buffer ? *AT(float, name) : 1.0f)

// A seed or an offset has so many words.
INLINE uint mixed(uint hash, global const uint *words, int count) {
    for (int i = 0; i < 2; i++) hash = rotate((hash ^ (i < count ? words[i] : 0)) * 0x9e3779b1u, 15u) * 0x85ebca6bu;
    return hash;
}

KERNEL(1)
attention_factors(BUFFER_OFFSET(factors), BUFFER_OFFSET(descale_q), BUFFER_OFFSET(descale_k), BUFFER_OFFSET(descale_v),
                  BUFFER_OFFSET(descale_s), BUFFER_OFFSET(scale_s), BUFFER_OFFSET(dropout), BUFFER_OFFSET(seed),
                  BUFFER_OFFSET(offset), BUFFER_OFFSET(descale_o), BUFFER_OFFSET(descale_do), BUFFER_OFFSET(descale_ds),
                  BUFFER_OFFSET(scale_ds), int seed_words, int offset_words, int is_backward, float scale) {
    const float weights = FACTOR(scale_s) * FACTOR(descale_s), peak = scale * FACTOR(descale_do) * FACTOR(descale_v);
    const float gradients = peak * FACTOR(scale_ds) * FACTOR(descale_ds);
    *AT(AttentionFactors, factors) =
        (AttentionFactors){scale * FACTOR(descale_q) * FACTOR(descale_k),
                           FACTOR(descale_o) / FACTOR(descale_v),
                           fabs(peak),
                           {is_backward ? gradients * FACTOR(descale_k) : weights * FACTOR(descale_v),
                            gradients * FACTOR(descale_q), weights * FACTOR(descale_do)},
                           dropout_buffer ? *AT(float, dropout) : 0.0f,
                           mixed(mixed(1, AT(uint, seed), seed_words), AT(uint, offset), offset_words)};
}
