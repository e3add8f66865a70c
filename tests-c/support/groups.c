#include "groups.h"

Groups groups_make(const Tensor *tensor, unsigned reduced_axes) {
    Groups groups = {tensor->shape, 1, 1, test_alloc(tensor->count, sizeof(size_t))};
    for (int axis = 0; axis < groups.shape.rank; axis++) {
        if (reduced_axes >> axis & 1) groups.size *= (size_t)groups.shape.lengths[axis], groups.shape.lengths[axis] = 1;
        groups.count *= (size_t)groups.shape.lengths[axis];
    }
    size_t *filled = test_alloc(groups.count, sizeof *filled);
    for (size_t i = 0; i < tensor->count; i++) {
        size_t rest = i, group = 0, weight = 1;
        for (int axis = groups.shape.rank - 1; axis >= 0; axis--) {
            const size_t length = (size_t)tensor->shape.lengths[axis];
            if (!(reduced_axes >> axis & 1)) group += rest % length * weight, weight *= length;
            rest /= length;
        }
        groups.members[group * groups.size + filled[group]++] = i;
    }
    return groups;
}

double sum_error(size_t terms) { return (4 + sqrt((double)terms)) * FLOAT_EPSILON; }

Moments group_moments(const Tensor *tensor, Groups groups, size_t group) {
    const double size = (double)groups.size, error = sum_error(groups.size);
    double mean = 0, spread = 0, variance = 0;
    EACH_MEMBER(i, groups, group) mean += tensor->values[i];
    mean /= size;
    EACH_MEMBER(i, groups, group) {
        const double distance = fabs(tensor->values[i] - mean);
        spread += distance / size, variance += distance * distance / size;
    }
    // Each distance carries the mean's error.
    return (Moments){{mean, error * spread}, {variance, error * variance + 2 * sqrt(variance) * error * spread}};
}
