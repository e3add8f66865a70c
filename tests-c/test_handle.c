// The handle, its queue and profiling.
#include <miopen/version.h>

#include "job.h"
#include "shim.h"

static cl_uint queue_references(cl_command_queue of) {
    cl_uint count;
    REQUIRE_CL(clGetCommandQueueInfo(of, CL_QUEUE_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

static float kernel_time(miopenHandle_t of) {
    float time = NAN;
    CHECK_OK(miopenGetKernelTime(of, &time));
    return time;
}

static void statuses_have_names(void) {
#define NAMED(status)   \
    {                   \
        status, #status \
    }
    typedef struct {
        int status;
        const char *name;
    } Row;
    const Row rows[] = {
        NAMED(miopenStatusSuccess),         NAMED(miopenStatusNotInitialized),
        NAMED(miopenStatusInvalidValue),    NAMED(miopenStatusBadParm),
        NAMED(miopenStatusAllocFailed),     NAMED(miopenStatusInternalError),
        NAMED(miopenStatusNotImplemented),  NAMED(miopenStatusUnknownError),
        NAMED(miopenStatusUnsupportedOp),   NAMED(miopenStatusGpuOperationsSkipped),
        NAMED(miopenStatusVersionMismatch), {11, "Unknown error status"},
        {-1, "Unknown error status"},
    };
    EACH(Row, row, rows) CHECK(!strcmp(miopenGetErrorString(row->status), row->name), "%s", row->name);
}

static void version_is_the_headers(void) {
    size_t major = 9, minor = 9, patch = 9;
    CHECK_OK(miopenGetVersion(&major, &minor, &patch));
    CHECK(major == MIOPEN_VERSION_MAJOR && minor == MIOPEN_VERSION_MINOR && patch == MIOPEN_VERSION_PATCH,
          "%zu.%zu.%zu", major, minor, patch);
    CHECK_OK(miopenGetVersion(NULL, NULL, NULL));
}

static void own_queue_is_in_order_with_profiling_and_is_released(void) {
    const References before = references();
    miopenHandle_t own;
    CHECK_OK(miopenCreate(&own));
    cl_command_queue_properties properties;
    REQUIRE_CL(clGetCommandQueueInfo(queue_of(own), CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
    CHECK_EQUAL(properties, CL_QUEUE_PROFILING_ENABLE);
    CHECK_ONCE(job_relu(own, 100));
    CHECK_OK(miopenDestroy(own));
    CHECK_REFERENCES(before);
    CHECK_OK(miopenDestroy(NULL));
}

static void callers_queue_is_retained_and_released_once(void) {
    cl_command_queue first = queue_make(context, 0), second = queue_make(context, 0);
    miopenHandle_t own;
    CHECK_OK(miopenCreateWithStream(&own, first));
    CHECK(queue_of(own) == first, "another queue");
    CHECK_EQUAL(queue_references(first), 2);
    CHECK_OK(miopenSetStream(own, first));
    CHECK_EQUAL(queue_references(first), 2);
    CHECK_OK(miopenSetStream(own, second));
    CHECK(queue_of(own) == second, "another queue");
    CHECK_EQUAL(queue_references(first), 1);
    CHECK_EQUAL(queue_references(second), 2);
    CHECK_OK(miopenDestroy(own));
    CHECK_EQUAL(queue_references(second), 1);
    queue_release(first);
    queue_release(second);
}

static void set_stream_moves_to_another_context(void) {
    const References before = references();
    miopenHandle_t own;
    CHECK_OK(miopenCreateWithStream(&own, queue));
    Job *here = job_relu(own, 100);
    CHECK_JOB(here);

    cl_command_queue other = queue_make(NULL, 0);
    CHECK_OK(miopenSetStream(own, other));
    queue_release(other);  // the handle's references are now the only ones
    CHECK_ONCE(job_relu(own, 100));
    CHECK_STATUS(here->run(here), miopenStatusBadParm);
    CHECK(strstr(miopenExtGetLastError(), "another cl_context"), "%s", miopenExtGetLastError());

    CHECK_OK(miopenSetStream(own, queue));
    CHECK_JOB(here);
    job_free(here);
    CHECK_OK(miopenDestroy(own));
    CHECK_REFERENCES(before);
}

static void calls_do_not_wait_or_build_again(void) {
    cl_command_queue first = queue_make(context, 0);
    miopenHandle_t own;
    CHECK_OK(miopenCreateWithStream(&own, first));
    Job *job = job_relu(own, 100);
    CHECK_JOB(job);
    const long builds = shim.from_source + shim.from_binary, waits = shim.waits;
    CHECK_OK(job->run(job));
    CHECK_OK(miopenSetStream(own, queue));
    CHECK_EQUAL(shim.waits, waits);
    REQUIRE_CL(clFinish(first));
    CHECK_OUTPUT(job);
    CHECK_ONCE(job_relu(own, 200));
    CHECK_EQUAL(shim.from_source + shim.from_binary, builds);
    job_free(job);
    CHECK_OK(miopenDestroy(own));
    queue_release(first);
}

static void profiling_times_the_latest_call(void) {
    Job *large = job_relu(handle, 1 << 20), *small = job_relu(handle, 100);
    CHECK_JOB(large);
    CHECK(kernel_time(handle) == 0, "a time without profiling");
    CHECK_OK(miopenEnableProfiling(handle, true));
    CHECK_JOB(large);
    const float time = kernel_time(handle);
    CHECK(time > 0 && isfinite(time), "the time is %g", time);
    CHECK(kernel_time(handle) == time, "reading changed the time");
    CHECK_OK(miopenEnableProfiling(handle, false));
    CHECK_JOB(small);
    CHECK(kernel_time(handle) == time, "a call without profiling changed the time");
    job_free(large);
    job_free(small);
}

static void profiling_sums_the_kernels_of_one_call(void) {
    Job *job = job_batch_norm(handle);
    CHECK_OK(miopenEnableProfiling(handle, true));
    shim.every_kernel_takes_1_ms = true;
    for (int call = 0; call < 2; call++) {
        const long before = shim.launches;
        CHECK_JOB(job);
        CHECK(shim.launches - before > 1, "this test needs a call with several kernels");
        CHECK(kernel_time(handle) == shim.launches - before, "the time is %g", kernel_time(handle));
    }
    shim.every_kernel_takes_1_ms = false;
    CHECK_OK(miopenEnableProfiling(handle, false));
    job_free(job);
}

static void queue_without_profiling_gives_time_0_and_can_find(void) {
    cl_command_queue plain = queue_make(context, 0);
    miopenHandle_t own;
    CHECK_OK(miopenCreateWithStream(&own, plain));
    CHECK_OK(miopenEnableProfiling(own, true));
    CHECK_ONCE(job_relu(own, 100));
    CHECK(kernel_time(own) == 0, "the time is %g", kernel_time(own));
    CHECK_ONCE(job_find(own, 32));
    CHECK_OK(miopenDestroy(own));
    queue_release(plain);
}

static void nulls_are_refused_and_change_nothing(void) {
    miopenHandle_t own = NULL;
    cl_command_queue found;
    float time;
    CHECK_REFUSED(miopenCreate(NULL), "handle");
    CHECK_REFUSED(miopenCreateWithStream(NULL, queue), "handle");
    CHECK_REFUSED(miopenCreateWithStream(&own, NULL), "stream");
    CHECK(!own, "a handle was made");
    CHECK_REFUSED(miopenSetStream(NULL, queue), "handle");
    CHECK_REFUSED(miopenSetStream(handle, NULL), "streamID");
    CHECK(queue_of(handle) == queue, "the queue changed");
    CHECK_REFUSED(miopenGetStream(NULL, &found), "handle");
    CHECK_REFUSED(miopenGetStream(handle, NULL), "streamID");
    CHECK_REFUSED(miopenEnableProfiling(NULL, true), "handle");
    CHECK_REFUSED(miopenGetKernelTime(NULL, &time), "handle");
    CHECK_REFUSED(miopenGetKernelTime(handle, NULL), "time");
}

TEST_MAIN(TEST(statuses_have_names), TEST(version_is_the_headers),
          TEST(own_queue_is_in_order_with_profiling_and_is_released), TEST(callers_queue_is_retained_and_released_once),
          TEST(set_stream_moves_to_another_context), TEST(calls_do_not_wait_or_build_again),
          TEST(profiling_times_the_latest_call), TEST(profiling_sums_the_kernels_of_one_call),
          TEST(queue_without_profiling_gives_time_0_and_can_find), TEST(nulls_are_refused_and_change_nothing))
