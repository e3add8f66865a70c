// The XORWOW generator: seeding its states, and drawing a mask from them.
// Element j of a mask takes draw j / streams of state j % streams, so a work-item walks down a column of the mask.
// Compile time: GROUP_SIZE; LANES, the states that a work-item runs side by side; JUMPS.
#define STATE_WORDS 6  // five of the xorshift part, then the counter
#define SHIFT_WORDS 5
#define COUNTER_STEP 362437u

#define XORSHIFT(type, s)                                                 \
    {                                                                     \
        const type t = s[0] ^ s[0] >> 2;                                  \
        UNROLL for (int w = 0; w < SHIFT_WORDS - 1; w++) s[w] = s[w + 1]; \
        s[4] = s[4] ^ s[4] << 4 ^ t ^ t << 1;                             \
    }

// Entry k advances a state by 2^k times the distance between neighbouring states (see jump.rs).
typedef struct {
    uint polynomials[JUMPS][SHIFT_WORDS];
} Jumps;

KERNEL(GROUP_SIZE) xorwow_seed(global uint *states, ulong count, ulong seed, Jumps jumps) {
    const ulong index = GLOBAL_ID;
    if (index >= count) return;
    const uint a = 1228688033u * ((uint)seed ^ 0x2c7f967fu), b = 2073658381u * ((uint)(seed >> 32) ^ 0xa03697cbu);
    uint s[STATE_WORDS] = {123456789u + a, 362436069u ^ a, 521288629u + b,
                           88675123u ^ b,  5783321u + a,   6615241u + a + b};
    for (int k = 0; index >> k; k++) {
        if (!(index >> k & 1)) continue;
        uint sum[SHIFT_WORDS] = {0, 0, 0, 0, 0};
        for (int term = 0; term < 32 * SHIFT_WORDS; term++) {
            const uint taken = -(jumps.polynomials[k][term / 32] >> term % 32 & 1);
    UNROLL for (int w = 0; w < SHIFT_WORDS; w++) sum[w] ^= s[w] & taken;
            XORSHIFT(uint, s)
        }
        UNROLL for (int w = 0; w < SHIFT_WORDS; w++) s[w] = sum[w];
    }
    UNROLL for (int w = 0; w < STATE_WORDS; w++) states[index * STATE_WORDS + w] = s[w];
}

typedef VECTOR(uint, LANES) Words;

// 1 for an element that is kept, else 0.
INLINE VECTOR(char, LANES) draw(Words s[STATE_WORDS], float rate) {
    XORSHIFT(Words, s)
    s[5] += COUNTER_STEP;
    const FLOATS(LANES) uniform = 0x1p-32f + VECTOR(convert_float, LANES)(s[4] + s[5]) * 0x1p-32f;
    return VECTOR(convert_char, LANES)((uniform > rate) & 1);
}

INLINE void store_states(const Words s[STATE_WORDS], int lanes, global uint *states) {
    UNROLL for (int w = 0; w < STATE_WORDS; w++) {
        uint words[LANES];
        VSTORE(LANES, s[w], words);
        for (int lane = 0; lane < lanes; lane++) states[lane * STATE_WORDS + w] = words[lane];
    }
}

KERNEL(GROUP_SIZE) xorwow_mask(global uint *states, BUFFER_OFFSET(mask), long count, long streams, float rate, int evolve) {
    long element = GLOBAL_ID * LANES;
    states += element * STATE_WORDS;
    Words s[STATE_WORDS];
    UNROLL for (int w = 0; w < STATE_WORDS; w++) {
        uint words[LANES];
        for (int lane = 0; lane < LANES; lane++) words[lane] = states[lane * STATE_WORDS + w];
        s[w] = VLOAD(LANES, words);
    }
    for (; element + LANES <= count; element += streams) VSTORE(LANES, draw(s, rate), AT(char, mask) + element);
    if (evolve) store_states(s, LANES, states);
    if (element >= count) return;

    // The mask ends inside this vector, so only its first lanes draw once more.
    char kept[LANES];
    VSTORE(LANES, draw(s, rate), kept);
    for (int lane = 0; lane < count - element; lane++) AT(char, mask)[element + lane] = kept[lane];
    if (evolve) store_states(s, (int)(count - element), states);
}
