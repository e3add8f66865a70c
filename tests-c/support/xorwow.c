#include "xorwow.h"

enum { BITS = 160 };

static uint32_t draw(Xorwow *state) {
    uint32_t *s = state->shift;
    const uint32_t t = s[0] ^ (s[0] >> 2), v = s[4];
    memmove(s, s + 1, 4 * sizeof *s);
    s[4] = v ^ (v << 4) ^ t ^ (t << 1);
    return s[4] + (state->counter += 362437);
}

// A matrix is the image of each unit vector.
static Xorwow times(const Xorwow *matrix, Xorwow state) {
    Xorwow product = {.counter = state.counter};
    for (int bit = 0; bit < BITS; bit++)
        for (int word = 0; word < 5 && (state.shift[bit / 32] >> bit % 32 & 1); word++)
            product.shift[word] ^= matrix[bit].shift[word];
    return product;
}

Xorwow *xorwow_seed(size_t count, uint64_t seed, int log2_distance) {
    Xorwow jump[BITS] = {0}, squared[BITS];
    for (int bit = 0; bit < BITS; bit++) {
        jump[bit].shift[bit / 32] = 1u << bit % 32;
        draw(&jump[bit]);
    }
    for (int doubling = 0; doubling < log2_distance; doubling++) {
        for (int bit = 0; bit < BITS; bit++) squared[bit] = times(jump, jump[bit]);
        memcpy(jump, squared, sizeof jump);
    }
    const uint32_t a = 1228688033u * ((uint32_t)seed ^ 0x2c7f967fu);
    const uint32_t b = 2073658381u * ((uint32_t)(seed >> 32) ^ 0xa03697cbu);
    Xorwow *states = test_alloc(count, sizeof *states);
    states[0] = (Xorwow){{123456789 + a, 362436069 ^ a, 521288629 + b, 88675123 ^ b, 5783321 + a}, 6615241 + a + b};
    for (size_t i = 1; i < count; i++) states[i] = times(jump, states[i - 1]);
    return states;
}

size_t xorwow_state_count(void) {
    size_t bytes = 0;
    CHECK_OK(miopenDropoutGetStatesSize(handle, &bytes));
    return bytes / sizeof(Xorwow);
}

unsigned char *xorwow_mask(Xorwow *states, size_t count, float rate) {
    const size_t streams = xorwow_state_count() / 256 * 256;
    unsigned char *mask = test_alloc(count, 1);
    for (size_t j = 0; j < count; j++) mask[j] = 0x1p-32f + (float)draw(&states[j % streams]) * 0x1p-32f > rate;
    return mask;
}

static void release_dropout(void *desc) { miopenDestroyDropoutDescriptor(desc); }

Dropout dropout_make(float rate, uint64_t seed, bool use_mask, bool state_evo) {
    Dropout dropout = {.states = buffer_make(xorwow_state_count() * sizeof(Xorwow))};
    CHECK_OK(miopenCreateDropoutDescriptor(&dropout.desc));
    at_test_end(release_dropout, dropout.desc);
    CHECK_OK(miopenSetDropoutDescriptor(dropout.desc, handle, rate, dropout.states->mem, dropout.states->bytes, seed,
                                        use_mask, state_evo, MIOPEN_RNG_PSEUDO_XORWOW));
    return dropout;
}
