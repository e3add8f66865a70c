// The ring of stages between a producer warp and its consumers. Each stage has an mbarrier that says it is full, and
// one that says it is empty. Compile time: STAGES.
typedef struct {
    local uchar *stages;
    local ulong *full, *empty;
    uint stage, phase;
} Pipeline;

INLINE void advance(Pipeline *pipeline) {
    const bool wraps = pipeline->stage == STAGES - 1;
    pipeline->stage = wraps ? 0 : pipeline->stage + 1;
    pipeline->phase ^= wraps;
}

INLINE void advance_by(Pipeline *pipeline, uint steps) {
    pipeline->phase ^= (pipeline->stage + steps) / STAGES % 2;
    pipeline->stage = (pipeline->stage + steps) % STAGES;
}

#define STAGE(pipeline) ((pipeline).stages + (pipeline).stage * STAGE_BYTES)
#define WAIT_FULL(pipeline) MBARRIER_WAIT((pipeline).full + (pipeline).stage, (pipeline).phase)
#define WAIT_EMPTY(pipeline) MBARRIER_WAIT((pipeline).empty + (pipeline).stage, (pipeline).phase ^ 1)

// A persistent work-group takes tile after tile.
#define FOR_EACH_TILE(n, tiles, stride) _Pragma("nounroll") for (uint n = get_group_id(0); n < (tiles); n += (stride))

#if HAS_PRODUCER_WARPS
// The whole work-group calls this, with the numbers of warps that fill a stage and that read it.
INLINE void init_pipeline(const Pipeline *pipeline, int producers, int consumers) {
    if (ITEM < STAGES) {
        MBARRIER_INIT(pipeline->full + ITEM, producers);
        MBARRIER_INIT(pipeline->empty + ITEM, consumers);
    }
    FENCE_MBARRIER_INIT();
    barrier(CLK_LOCAL_MEM_FENCE);
}
#endif
