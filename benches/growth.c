// How time grows: a call's host time over 10,000 distinct shapes, and a convolution's time from batch 16 to 160.
// It needs no peer, so it runs on any device, and fails if either grows by more than a busy machine can explain.
#include <time.h>

#include "convolution.h"
#include "shim.h"

static const double MOST_GROWTH = 2;

static double microseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static void check_growth(const double *times, size_t count) {
    double most = 0;
    for (size_t i = 0; i < count; i++) printf(" %7.2f", times[i]), most = fmax(most, times[i]);
    printf("   greatest over first: %.2f\n", most / times[0]);
    CHECK(most <= MOST_GROWTH * times[0], "the time grows");
}

enum { SIDES = 100, SHAPES = SIDES * SIDES, PARTS = 10, PART = SHAPES / PARTS, CHANNELS = 32 };

// Its x and y are given each shape in turn.
static const Conv *layer;

static miopenStatus_t convolution(void) {
    size_t bytes;
    const miopenStatus_t status = conv_workspace_size(layer, &bytes);
    return status ? status : conv_run(layer, 0, 1, 0, &(Buffer){.mem = layer->w->mem, .bytes = bytes});
}

static miopenStatus_t softmax(void) {
    const Tensor *x = layer->x, *y = layer->y;
    return miopenSoftmaxForward(handle, &ONE, x->desc, x->mem, &ZERO, y->desc, y->mem);
}

static miopenStatus_t add(void) {
    const Tensor *x = layer->x, *y = layer->y;
    return miopenOpTensor(handle, miopenTensorOpAdd, &ONE, x->desc, x->mem, &ONE, x->desc, x->mem, &ZERO, y->desc,
                          y->mem);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median leaves out the few calls that build a kernel. A step coprime to SHAPES gives each part a like mix.
static void time_new_shapes(const char *name, miopenStatus_t (*call)(void)) {
    double medians[PARTS], times[PART];
    for (int part = 0; part < PARTS; part++) {
        for (int i = 0; i < PART; i++) {
            const int shape = (part * PART + i) * 3571 % SHAPES, height = 8 + shape / SIDES, width = 8 + shape % SIDES;
            CHECK_OK(miopenSet4dTensorDescriptor(layer->x->desc, miopenFloat, 4, CHANNELS, height, width));
            CHECK_OK(miopenSet4dTensorDescriptor(layer->y->desc, miopenFloat, 4, CHANNELS, height, width));
            const double start = microseconds(CLOCK_THREAD_CPUTIME_ID);
            if (!CHECK_OK(call())) return;
            times[i] = microseconds(CLOCK_THREAD_CPUTIME_ID) - start;
        }
        qsort(times, PART, sizeof *times, ascending);
        medians[part] = times[PART / 2];
    }
    printf("%-16s", name);
    check_growth(medians, PARTS);
}

// No kernel runs here; test_long_runs.c checks the results over as many shapes.
static void ten_thousand_shapes(void) {
    const ConvShape shape = CONV("any", 4, CHANNELS, CHANNELS, {8, 8}, {3, 3}, {1, 1});
    layer = conv_make(&shape, (ConvFormat)FORMAT(miopenFloat, PACKED), FORWARD, SMALL_INTEGERS);
    printf("median host microseconds of a call on a new shape, for each %d of %d shapes\n", PART, SHAPES);
    shim.skips_launches = shim.buffers_are_endless = true;
    time_new_shapes("convolution", convolution);
    time_new_shapes("softmax", softmax);
    time_new_shapes("add", add);
    shim.skips_launches = shim.buffers_are_endless = false;
}

// For an image, in the best of many rounds. Rounds have about as many images whatever the batch, so that other
// processes disturb them alike.
static double time_of(const Conv *conv) {
    const Buffer *workspace = conv_workspace(conv);
    CHECK_OK(conv_run(conv, 0, 1, 0, workspace));
    CHECK_TENSOR(conv->out, conv_reference(conv));
    const int calls = (int)lround(160.0 / conv->shape.n);
    double least = INFINITY;
    for (int round = 0; round < 30; round++) {
        const double start = microseconds(CLOCK_MONOTONIC);
        for (int call = 0; call < calls; call++) CHECK_OK(conv_run(conv, 0, 1, 0, workspace));
        REQUIRE_CL(clFinish(queue));
        least = fmin(least, microseconds(CLOCK_MONOTONIC) - start);
    }
    return least / calls / conv->shape.n;
}

static void batches_from_16_to_160(void) {
    static const int BATCHES[] = {16, 50, 96, 160};
    static const char *const NAMES[] = {"forward", "backward data", "backward weights"};
    printf("microseconds for an image, 32 to 32 channels, 3x3 on 28x28, in batches of 16, 50, 96 and 160\n");
    EACH_DIRECTION(direction) {
        double times[COUNT(BATCHES)];
        for (size_t i = 0; i < COUNT(BATCHES); i++) {
            const void *scope = test_scope();
            const ConvShape shape = CONV("scaling", BATCHES[i], CHANNELS, CHANNELS, {28, 28}, {3, 3}, {1, 1});
            const Conv *conv = conv_make(&shape, (ConvFormat)FORMAT(miopenFloat, PACKED), direction, RANDOM_REALS);
            times[i] = time_of(conv);
            end_test_scope(scope);
        }
        printf("%-16s", NAMES[direction]);
        check_growth(times, COUNT(BATCHES));
    }
}

TEST_MAIN(TEST(ten_thousand_shapes), TEST(batches_from_16_to_160))
