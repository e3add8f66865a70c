// Convolutions for tests: their tensors, a float64 reference, and the three directions behind one set of calls.
#pragma once

#include "draw.h"

// Arrays hold W, or H, W, or D, H, W. A group count, stride or dilation of 0 stands for 1.
typedef struct {
    const char *name;
    int n, c, k;  // images, and channels of x and of y
    int input[3], filter[3];
    int pad[3], stride[3], dilation[3];
    int groups;
    bool transposed;
    int output_pad[3];
    int output[3];  // y's lengths, where they are not the usual ones
} ConvShape;
#define CONV(why, images, inputs, outputs, ...) \
    {.name = why, .n = images, .c = inputs, .k = outputs, .input = __VA_ARGS__}

typedef enum { FORWARD, BACKWARD_DATA, BACKWARD_WEIGHTS } Direction;
#define EACH_DIRECTION(direction) for (Direction direction = FORWARD; direction <= BACKWARD_WEIGHTS; direction++)

typedef struct {
    miopenDataType_t type;  // with int8, y is int32
    Arrangement x, w, y;
} ConvFormat;
#define FORMAT(type, arrangement) {type, arrangement, arrangement, arrangement}

// For property tests. The shape has no name yet.
ConvShape conv_draw_shape(void);
ConvFormat conv_draw_format(void);

typedef enum {
    SMALL_INTEGERS,  // none is 0, and every sum is exact in any order
    RANDOM_REALS,
} ConvData;

typedef struct {
    ConvShape shape;
    Direction direction;
    miopenConvolutionDescriptor_t desc;
    Tensor *x, *w, *y;
    Tensor *out, *a, *b;  // the same three: the one computed, and the two read, w last if it is one
    char text[256];
} Conv;

// The inputs are seeded and the output is NaN. It also names the test case.
Conv *conv_make(const ConvShape *shape, ConvFormat format, Direction direction, ConvData data);

// The exact sums of the inputs' `values`, with the bound for RANDOM_REALS.
Expected *conv_reference(const Conv *conv);
// The same sums, for any data: each bound comes from that output's own terms alone.
Expected *conv_own_terms(const Conv *conv);
// The reference with the bound that this data and solver must meet.
Expected *conv_expected(const Conv *conv, const Expected *reference, ConvData data, uint64_t solver);

// A null workspace is none.
miopenStatus_t conv_run(const Conv *conv, int algorithm, float alpha, float beta, const Buffer *workspace);
miopenStatus_t conv_workspace_size(const Conv *conv, size_t *bytes);
Buffer *conv_workspace(const Conv *conv);
miopenStatus_t conv_find(const Conv *conv, int most, int *count, miopenConvAlgoPerf_t *results, const Buffer *workspace,
                         bool exhaustive);

enum { MOST_SOLUTIONS = 16, FALLBACK_ID = 1, WINOGRAD_ID = 7, WINOGRAD_6X6_ID = 10, WINOGRAD_1X8_ID = 13 };
miopenStatus_t conv_solution_count(const Conv *conv, size_t *count);
miopenStatus_t conv_solutions(const Conv *conv, size_t most, size_t *count, miopenConvSolution_t *solutions);
miopenStatus_t conv_solution_workspace_size(const Conv *conv, uint64_t id, size_t *bytes);
miopenStatus_t conv_compile(const Conv *conv, uint64_t id);
miopenStatus_t conv_immediate(const Conv *conv, uint64_t id, const Buffer *workspace);
// Runs each listed solution with the workspace that it asks for, and returns how many there were.
int conv_check_every_solution(const Conv *conv, const Expected *want);
const char *solver_name(uint64_t id);
