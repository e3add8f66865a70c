// Nothing piles up over many calls, many shapes and many contexts.
#include <malloc.h>

#include "job.h"
#include "shim.h"

static long heap_bytes(void) {
    CHECK_OK(miopenExtFinish(handle));
    const struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

// The smallest leak, one block of the heap, is 32 bytes a call.
static void check_flat(long growth, long calls) {
    CHECK(growth < 16 * calls, "the heap grew by %ld bytes in %ld calls", growth, calls);
}

static void a_hundred_thousand_profiled_calls(void) {
    enum { CALLS = 100000 };
    Job *job = job_relu(handle, 4);
    CHECK_OK(miopenEnableProfiling(handle, true));
    CHECK_JOB(job);
#if MIOPEN_BACKEND_OPENCL
    const References held = references();
#endif
    const long before = heap_bytes();
    for (int call = 0; call < CALLS && CHECK_OK(job->run(job)); call++) continue;
    CHECK_OUTPUT(job);
#if MIOPEN_BACKEND_OPENCL
    CHECK_REFERENCES(held);
#endif
    check_flat(heap_bytes() - before, CALLS);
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
#if MIOPEN_BACKEND_OPENCL
    const long builds = shim.from_source;
#endif
    // A leak shows in both halves. A hash table, whose removals leave marks, may grow once in either.
    const long before = heap_bytes();
    run_shapes(job, channels, width, 5001, 7501);
    const long between = heap_bytes();
    run_shapes(job, channels, width, 7501, 10001);
    const long after = heap_bytes();
    check_flat(between - before < after - between ? between - before : after - between, 2500);
#if MIOPEN_BACKEND_OPENCL
    CHECK_EQUAL(shim.from_source, builds);
#endif
    job_free(job);
}

static void ten_thousand_activation_shapes(void) { check_ten_thousand_shapes(job_relu(handle, 4), 1, 4); }
static void ten_thousand_convolution_shapes(void) { check_ten_thousand_shapes(job_convolution(handle, 32), 8, 32); }

#if MIOPEN_BACKEND_OPENCL
static cl_uint context_references(cl_context of) {
    cl_uint count;
    REQUIRE_CL(clGetContextInfo(of, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

// A new context often gets the address of the last one, which would fool any cache outside the handle.
static void a_hundred_contexts_come_and_go(void) {
    const References before = references();
    for (int round = 0; round < 100; round++) {
        test_case("round %d", round);
        cl_context own_context = context_make(device_of(queue));
        const cl_uint at_first = context_references(own_context);
        cl_command_queue own_queue = queue_make(own_context, 0);
        miopenHandle_t own;
        CHECK_OK(miopenCreateWithStream(&own, own_queue));
        CHECK_ONCE(job_relu(own, 100));
        CHECK_OK(miopenDestroy(own));
        queue_release(own_queue);
        // The implementation drops a finished command's references on a thread of its own.
        const bool released = EVENTUALLY(context_references(own_context) == at_first);
        if (!CHECK(released, "the context has %u references", context_references(own_context))) return;
        REQUIRE_CL(clReleaseContext(own_context));
    }
    CHECK_REFERENCES(before);
}
#endif

TEST_MAIN(TEST(a_hundred_thousand_profiled_calls), TEST(ten_thousand_activation_shapes),
          OPENCL_ONLY(TEST(a_hundred_contexts_come_and_go)) TEST(ten_thousand_convolution_shapes))
