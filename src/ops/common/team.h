// For kernels that pass over a row several times. A team is `team` neighbouring work-items, a power of two of them, and
// shares one row. On a CPU it is a single work-item. Compile time: GROUP_SIZE; SUMMED, float or int.
typedef VECTOR(SUMMED, 2) Pair;

#define TEAM_MEMBER(team) (ITEM & ((team) - 1))
#define TEAMS(team) (GROUP_SIZE >> popcount((team) - 1))
#define OWN_TEAM(team) (ITEM >> popcount((team) - 1))

// The whole work-group calls this. Each item gets its team's sum, the same to the bit. `exchange` has GROUP_SIZE
// entries.
INLINE Pair team_sum(Pair value, int team, local Pair *exchange) {
#if DEVICE_PTX >= 70 && GROUP_SIZE >= 32
    UNROLL for (int distance = 1; distance < 32; distance *= 2) {
        if (distance >= team) break;
        uint x = as_uint(value.x), y = as_uint(value.y);
        asm volatile("shfl.sync.bfly.b32 %0, %0, %2, 31, -1; shfl.sync.bfly.b32 %1, %1, %2, 31, -1;" : "+r"(x), "+r"(y) : "r"(distance));
        value += JOIN(as_, VECTOR(SUMMED, 2))((uint2)(x, y));
    }
    if (team <= 32) return value;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (ITEM % 32 == 0) exchange[ITEM / 32] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    local const Pair *warps = exchange + (ITEM & -team) / 32;
    value = warps[0];
    for (int warp = 1; warp < team / 32; warp++) value += warps[warp];
#elif GROUP_SIZE > 1
    barrier(CLK_LOCAL_MEM_FENCE);
    exchange[ITEM] = value;
    for (int distance = GROUP_SIZE / 2; distance > 0; distance /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (distance < team && TEAM_MEMBER(team) < distance) exchange[ITEM] += exchange[ITEM + distance];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    value = exchange[ITEM & -team];
#endif
    return value;
}
