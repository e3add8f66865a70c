// The k-th smallest of each row, with NaN largest and equal values in their order. A team settles one bit of its rank
// key in each pass: first those of the value, then those of the position. On team.h. Compile time: DATA, ITERATOR_RANK.
enum { INPUT, VALUES, INDICES };

// Rises with the value. Both zeros have one key, and so have all NaNs.
INLINE uint key_of(float x) {
    const uint bits = x == 0.0f ? 0 : as_uint(x);
    return x != x ? UINT_MAX : bits >> 31 ? ~bits : bits | 1u << 31;
}

KERNEL(GROUP_SIZE)
kth_value(int team, TensorIterator rows, BUFFER_OFFSET(x), BUFFER_OFFSET(values), BUFFER_OFFSET(indices), long stride,
          int length, int k) {
    local Pair exchange[GROUP_SIZE];
    const index_t row = (index_t)GROUP_ID * TEAMS(team) + OWN_TEAM(team);
    const bool exists = row < (index_t)rows.count;
    const Offsets at = offsets_at(&rows, exists ? row : 0);
    global const STORAGE(DATA) *x = AT(STORAGE(DATA), x) + at.of[INPUT];
    const int position_bits = 32 - clz(length - 1);
    ulong found = 0;
    for (int bit = 31 + position_bits; bit >= 0; bit--) {
        const ulong trial = found | 1UL << bit;
        int below = 0;
        for (long i = TEAM_MEMBER(team); exists && i < length; i += team)
            below += ((ulong)key_of(LOAD(DATA, 1, x + i * stride)) << position_bits | i) < trial;
        if (team_sum((Pair)(below, 0), team, exchange).x < k) found = trial;
    }
    if (!exists || TEAM_MEMBER(team) > 0) return;
    const long position = found & ((1UL << position_bits) - 1);
    AT(STORAGE(DATA), values)[at.of[VALUES]] = x[position * stride];
    AT(long, indices)[at.of[INDICES]] = position;
}
