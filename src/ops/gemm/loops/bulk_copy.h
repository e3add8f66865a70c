// Hopper's copy engine, which moves a box of a tensor of five axes into swizzled lines, with zeros for what lies
// outside the tensor. With EMULATED, the work-group does the copying itself.
#define RANK 5

// Takes a box's number apart into digits, each of which moves the box.
typedef struct {
    Divisor counts[MAX_DIGITS - 1];
    int moves[MAX_DIGITS][RANK];
} Course;

typedef struct {
    long start, strides[RANK];  // in bytes
    int lengths[RANK], box[RANK], spacings[RANK];  // a box takes every so many of the elements that it spans
    int origin[RANK], group_moves[RANK];
    int box_bytes, boxes_in_tile, depth_in_line;
    Course outer, depth;
} Map;

INLINE void follow(const Course *course, index_t n, const int digits, int at[RANK]) {
    UNROLL for (int i = 0; i < MAX_DIGITS; i++) {
        if (i >= digits) continue;
        const int digit = i == digits - 1 ? n : take_digit(&n, course->counts[i < MAX_DIGITS - 1 ? i : 0]);
        UNROLL for (int axis = 0; axis < RANK; axis++) at[axis] += digit * course->moves[i][axis];
    }
}

#define DESCRIPTOR_BYTES 128

#if EMULATED
INLINE void copy_box(const Map *map, global const uchar *tensor, const int at[RANK], local uchar *lines) {
    for (int element = ITEM; element < map->box_bytes / 2; element += THREADS) {
        long offset = map->start;
        bool is_inside = true;
        for (int axis = 0, rest = element; axis < RANK; axis++) {
            const int count = map->box[axis] / map->spacings[axis];
            const int position = at[axis] + rest % count * map->spacings[axis];
            rest /= count;
            is_inside &= position >= 0 && position < map->lengths[axis];
            offset += position * map->strides[axis];
        }
        *(local Element *)(lines + swizzled(element / map->box[0], element % map->box[0] * 2)) =
            is_inside ? *(global const Element *)(tensor + offset) : 0;
    }
}
#else
#define REPLACE(field, bits) HOPPER "tensormap.replace.tile." field ".shared::cta.b1024." bits " [%0], "
#define DESCRIBE_AXIS(axis)                                                                           \
    asm volatile(REPLACE("global_dim", "b32") #axis ", %1; " REPLACE("box_dim", "b32") #axis ", %2; " \
                 REPLACE("element_stride", "b32") #axis ", %3;" ::"r"(ADDRESS(draft)),                \
                 "r"(map->lengths[axis]), "r"(map->box[axis]), "r"(map->spacings[axis]) : "memory")
#define DESCRIBE_STRIDE(number)                                                                                       \
    asm volatile(REPLACE("global_stride", "b64") #number ", %1;" ::"r"(ADDRESS(draft)), "l"(map->strides[number + 1]) \
                 : "memory")

// The engine reads a tensor's address from a descriptor in global memory. OpenCL tells the host no address, so a warp
// of each work-group writes its own.
INLINE void describe(const Map *map, global const uchar *tensor, local uint *draft, global uchar *descriptor) {
    draft[LANE] = 0;
    SYNC_WARP();
    if (LANE == 0) {
        // 16-bit elements, in lines of 128 bytes.
        asm volatile(REPLACE("global_address", "b64") "%1; " REPLACE("rank", "b32") "4; " REPLACE("elemtype", "b32")
                     "1; " REPLACE("swizzle_mode", "b32") "3;" ::"r"(ADDRESS(draft)), "l"(tensor + map->start)
                     : "memory");
        DESCRIBE_AXIS(0); DESCRIBE_AXIS(1); DESCRIBE_AXIS(2); DESCRIBE_AXIS(3); DESCRIBE_AXIS(4);
        DESCRIBE_STRIDE(0); DESCRIBE_STRIDE(1); DESCRIBE_STRIDE(2); DESCRIBE_STRIDE(3);
    }
    SYNC_WARP();
    asm volatile(HOPPER "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
                 "[%0], [%1], 128; fence.proxy.tensormap::generic.acquire.gpu [%0], 128; "
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
                 ::"l"(descriptor), "r"(ADDRESS(draft)) : "memory");
}

INLINE void copy_box(global const uchar *descriptor, const int at[RANK], local uchar *lines, local ulong *gate) {
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%3,%4,%5,%6,%7}], [%2];" ::"r"(ADDRESS(lines)), "l"(descriptor), "r"(ADDRESS(gate)),
                 "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]) : "memory");
}
#endif
