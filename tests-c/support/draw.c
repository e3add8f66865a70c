#include "draw.h"

static char problem_name[32];

void check_random_problems(int usual_count, void (*draw_and_check)(void)) {
    const char *count_text = getenv("TEST_PROBLEMS"), *seed_text = getenv("TEST_SEED");
    const int count = count_text ? atoi(count_text) : usual_count, first = seed_text ? atoi(seed_text) : 1;
    CHECK(count > 0, "TEST_PROBLEMS is \"%s\", but must be a positive number", count_text);
    for (int seed = first; seed < first + count; seed++) {
        const void *scope = test_scope();
        snprintf(problem_name, sizeof problem_name, "seed %d", seed);
        printf("%s:", problem_name);
        random_seed((uint64_t)seed);
        draw_and_check();
        end_test_scope(scope);
    }
}

const char *drawn(void) {
    putchar('\n');
    test_case("%s", problem_name);
    return problem_name;
}

static int shown(const char *name, int value) {
    printf(" %s=%d", name, value);
    return value;
}

int draw(const char *name, int low, int high) { return shown(name, random_int(low, high)); }
bool draw_flag(const char *name, int one_in) { return shown(name, random_int(1, one_in) == 1); }

static int random_length(int most) {
    const int length = (int)exp(random_uniform(0, log(most + 1.0))), width = 2 << random_int(0, 3);
    const int rounded = (length + width - 1) / width * width;
    return random_int(0, 1) && rounded <= most ? rounded : length;
}

int draw_length(const char *name, int most) { return shown(name, random_length(most)); }

// The axes share out the room, starting from any of them. One in three may take all that is left.
Shape draw_shape(int least_rank, int most_rank, int most_elements) {
    Shape shape = {.rank = random_int(least_rank, most_rank)};
    int room = most_elements;
    for (int left = shape.rank, axis = random_int(0, left - 1); left > 0; left--, axis = (axis + 1) % shape.rank) {
        const int most = left > 2 && random_int(0, 2) ? (int)pow(room, 2.0 / left) : room;
        room /= shape.lengths[axis] = random_length(most);
    }
    for (int axis = 0; axis < shape.rank; axis++) printf(axis ? "x%d" : " %d", shape.lengths[axis]);
    return shape;
}

miopenDataType_t draw_float_type(void) {
    const miopenDataType_t type = FLOAT_TYPES[random_int(0, 1) ? 0 : random_int(1, 2)];
    printf(" %s", type_name(type));
    return type;
}

static Arrangement shown_arrangement(const char *name, Arrangement arrangement) {
    printf(" %s=%s", name, arrangement_name(arrangement));
    return arrangement;
}

Arrangement draw_arrangement(const char *name) {
    static const Arrangement KINDS[] = {PACKED, PACKED, CHANNELS_LAST, GAPPED, SCRAMBLED, SCRAMBLED};
    const Arrangement kind = KINDS[random_int(0, COUNT(KINDS) - 1)];
    return shown_arrangement(name, kind == SCRAMBLED ? kind + (unsigned)random_int(0, 1 << 30) : kind);
}

Arrangement draw_arrangement_near(const char *name, Arrangement other) {
    return random_int(0, 2) ? shown_arrangement(name, other) : draw_arrangement(name);
}
