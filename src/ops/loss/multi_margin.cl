// Each sample's multi-class hinge loss, before any reduction. On team.h. Compile time: DATA, WEIGHT, OUT.
typedef struct {
    long samples, classes, sample_stride, class_stride, target_stride, weight_stride, out_stride;
} MarginShape;

KERNEL(GROUP_SIZE)
multi_margin_loss(int team, MarginShape s, BUFFER_OFFSET(x), BUFFER_OFFSET(target), BUFFER_OFFSET(weight),
                  BUFFER_OFFSET(out), int is_squared, float margin) {
    local Pair exchange[GROUP_SIZE];
    const long sample = GROUP_ID * TEAMS(team) + OWN_TEAM(team);
    const ulong label = sample < s.samples ? AT(ulong, target)[sample * s.target_stride] : s.classes;
    const bool counts = label < (ulong)s.classes;
    global const STORAGE(DATA) *row = AT(STORAGE(DATA), x) + sample * s.sample_stride;
    const float threshold = counts ? margin - LOAD(DATA, 1, row + label * s.class_stride) : 0.0f;
    float sum = 0.0f;
    for (long other = TEAM_MEMBER(team); counts && other < s.classes; other += team) {
        const float excess = threshold + LOAD(DATA, 1, row + other * s.class_stride);
        if (other != (long)label && !(excess < 0.0f)) sum += is_squared ? excess * excess : excess;
    }
    sum = team_sum((Pair)(sum, 0.0f), team, exchange).x;
    if (counts && weight_buffer) sum *= LOAD(WEIGHT, 1, AT(STORAGE(WEIGHT), weight) + label * s.weight_stride);
    if (sample < s.samples && TEAM_MEMBER(team) == 0)
        STORE(OUT, 1, counts ? sum / s.classes : 0.0f, AT(STORAGE(OUT), out) + sample * s.out_stride);
}
