// A team merges the sums of one group's channels, and writes their coefficients. On team.h.
#define CHANNELS ((index_t)shape.channels.value)
#define FOR_EACH_CHANNEL(index) for (index_t index = first + TEAM_MEMBER(team); index < end; index += team)
// Each part of each channel's sums.
#define FOR_EACH_PART(part, index)                   \
    for (index_t n = TEAM_MEMBER(team), part, index; \
         part = n, index = first + divmod(&part, shape.group_channels), exists && part < shape.parts; n += team)
#define SUM(part, fields, field, index) \
    AT(float, sums)[((part) * (fields) + (field)) * shape.batch * CHANNELS + (index)]
#define BEGIN_GROUP()                                                               \
    local Pair exchange[GROUP_SIZE];                                                \
    const Norm whole = NORM, *norm = &whole;                                        \
    const index_t group = (index_t)GROUP_ID * TEAMS(team) + OWN_TEAM(team);         \
    const bool exists = group < shape.groups;                                       \
    const index_t first = exists ? group * (index_t)shape.group_channels.value : 0, \
                  end = exists ? first + (index_t)shape.group_channels.value : 0

// The fields are those of moments.h, which keeps a large mean in two floats.
#define COUNT(part, i) SUM(part, 4, 0, i)
#define FROM_ORIGIN(part, i) ((SUM(part, 4, 1, i) - origin) + SUM(part, 4, 2, i))
KERNEL(GROUP_SIZE) group_norm_forward(int team, NORM_PARAMETERS, BUFFER_OFFSET(sums), float epsilon) {
    BEGIN_GROUP();
    // Loaded early, so that the wait for them overlaps that for the sums.
    const index_t own = first + TEAM_MEMBER(team) < end ? first + TEAM_MEMBER(team) : 0;
    const float origin = SUM(0, 4, 1, first), own_weight = weight_at(norm, own), own_bias = bias_at(norm, own);
    Pair sums = 0.0f;
    FOR_EACH_PART(part, i) sums += (Pair)(COUNT(part, i) * FROM_ORIGIN(part, i), SUM(part, 4, 3, i));
    const Pair means = team_sum(sums, team, exchange) / shape.count;
    sums = 0.0f;
    FOR_EACH_PART(part, i) {
        const float step = FROM_ORIGIN(part, i) - means.x;
        sums.x += COUNT(part, i) * step * step;
    }
    const float rstd = 1.0f / sqrt(means.y + team_sum(sums, team, exchange).x / shape.count + epsilon);
    const float mean = origin + means.x, rest = means.x - (mean - origin);
    FOR_EACH_CHANNEL(i) {
        const float gain = rstd * (i == own ? own_weight : weight_at(norm, i));
        const float shift = (i == own ? own_bias : bias_at(norm, i)) - rest * gain;
        ARRAY(norm, ORIGINS)[i] = mean;
        ARRAY(norm, GAINS)[i] = gain;
        ARRAY(norm, SHIFTS)[i] = shift;
    }
    if (!exists || TEAM_MEMBER(team) > 0) return;
    if (norm->mean) STORE(STATISTIC, 1, mean, norm->mean + group);
    if (norm->rstd) STORE(STATISTIC, 1, rstd, norm->rstd + group);
}

// After the groups' teams come one for each channel, which sum the parameters' gradients over the batch.
KERNEL(GROUP_SIZE)
group_norm_backward(int team, NORM_PARAMETERS, BUFFER_OFFSET(sums), BUFFER_OFFSET(dweight), BUFFER_OFFSET(dbias)) {
    BEGIN_GROUP();
    const index_t channel = group - shape.groups;
    const bool sums_channel = !exists && channel < CHANNELS;
    const float rstd = rstd_at(norm, first);
    Pair sums = 0.0f;
    FOR_EACH_PART(part, i) sums += weight_at(norm, i) * (Pair)(SUM(part, 2, 0, i), SUM(part, 2, 1, i));
    for (index_t n = TEAM_MEMBER(team); sums_channel && n < shape.batch * shape.parts; n += team) {
        const index_t part = n % shape.parts, i = n / shape.parts * CHANNELS + channel;
        sums += (Pair)(SUM(part, 2, 0, i), SUM(part, 2, 1, i) * rstd_at(norm, i));
    }
    sums = team_sum(sums, team, exchange);
    FOR_EACH_CHANNEL(i) {
        const float origin = mean_at(norm, i), gain = rstd * weight_at(norm, i), shift = bias_at(norm, i);
        ARRAY(norm, ORIGINS)[i] = origin;
        ARRAY(norm, GAINS)[i] = gain;
        ARRAY(norm, SHIFTS)[i] = shift;
        ARRAY(norm, SLOPES)[i] = -sums.y / shape.count * rstd * rstd * rstd;
        ARRAY(norm, CONSTANTS)[i] = -sums.x / shape.count * rstd;
    }
    if (!sums_channel || TEAM_MEMBER(team) > 0) return;
    if (dweight_buffer) STORE(PARAMETER, 1, sums.y, AT(STORAGE(PARAMETER), dweight) + channel);
    if (dbias_buffer) STORE(PARAMETER, 1, sums.x, AT(STORAGE(PARAMETER), dbias) + channel);
}
