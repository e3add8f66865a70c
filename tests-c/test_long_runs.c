// Host memory stays flat over many calls and many shapes.
#include <malloc.h>

#include "job.h"
#include "shim.h"

static long heap_bytes(void) {
    REQUIRE_CL(clFinish(queue));
    const struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

// The smallest leak, one block of the heap, is 32 bytes a call.
static void check_flat(long before, long calls) {
    const long growth = heap_bytes() - before;
    CHECK(growth < 16 * calls, "the heap grew by %ld bytes in %ld calls", growth, calls);
}

static void a_hundred_thousand_profiled_calls(void) {
    enum { CALLS = 100000 };
    Job *job = job_relu(handle, 4);
    CHECK_OK(miopenEnableProfiling(handle, true));
    CHECK_JOB(job);
    const References held = references();
    const long before = heap_bytes();
    for (int call = 0; call < CALLS && CHECK_OK(job->run(job)); call++) continue;
    CHECK_OUTPUT(job);
    CHECK_REFERENCES(held);
    check_flat(before, CALLS);
    CHECK_OK(miopenEnableProfiling(handle, false));
    job_free(job);
}

// Each shape is another stride for the batch axis, which has one item: the results stay the job's own.
static void run_shapes(Job *job, int channels, int width, int first, int end) {
    for (int shape = first; shape < end; shape++) {
        CHECK_OK(miopenSet4dTensorDescriptorEx(job->descs[1], miopenFloat, 1, channels, 1, width,
                                               channels * width * shape, width, width, 1));
        if (!CHECK_OK(job->run(job))) return;
        if (shape % 100 == 0) CHECK_OUTPUT(job);
    }
}

// The handle's caches are full before half of them have run.
static void check_ten_thousand_shapes(Job *job, int channels, int width) {
    run_shapes(job, channels, width, 1, 5001);
    const long before = heap_bytes(), builds = shim.from_source;
    run_shapes(job, channels, width, 5001, 10001);
    check_flat(before, 5000);
    CHECK_EQUAL(shim.from_source, builds);
    job_free(job);
}

static void ten_thousand_activation_shapes(void) { check_ten_thousand_shapes(job_relu(handle, 4), 1, 4); }
static void ten_thousand_convolution_shapes(void) { check_ten_thousand_shapes(job_convolution(handle, 32), 8, 32); }

TEST_MAIN(TEST(a_hundred_thousand_profiled_calls), TEST(ten_thousand_activation_shapes),
          TEST(ten_thousand_convolution_shapes))
