// OpenCL fails the Nth call under an operation, for every N.
#include "child.h"
#include "job.h"
#include "shim.h"

static void arm(long n) {
    shim.failure = n % 2 ? CL_OUT_OF_RESOURCES : CL_OUT_OF_HOST_MEMORY;
    shim.failed_call = NULL;
    shim.calls_until_failure = n;
}

// The library may do without these: a build's log, a stored kernel, and a look at whether an old buffer is idle.
static bool is_dispensable(const char *call) {
    return strstr("clGetProgramBuildInfo clGetProgramInfo clCreateProgramWithBinary clBuildProgram clGetEventInfo",
                  call);
}

// Returns false once N has passed the last call.
static bool disarm_and_check(miopenStatus_t status, bool may_succeed) {
    shim.calls_until_failure = 0;
    const char *call = shim.failed_call, *message = miopenExtGetLastError();
    if (!call) return CHECK_OK(status), false;
    if (status == miopenStatusSuccess)
        return CHECK(may_succeed || is_dispensable(call), "%s failed unnoticed", call), true;
    CHECK(status != miopenStatusInternalError && strstr(message, call) && strstr(message, "CL_OUT_OF_"),
          "%s failed, and the message is \"%s\"", call, message);
    return true;
}

static bool survives_failure(Job *job, long n) {
    test_case("call %ld", n);
    arm(n);
    const miopenStatus_t status = job->run(job);
    const bool failed = disarm_and_check(status, job->has_other_solvers);
    if (status == miopenStatusSuccess) CHECK_OUTPUT(job);
    CHECK_JOB(job);
    return failed;
}

// Each round has a new handle, so that planning, building and allocating fail too. Those come first, and the rounds
// stop at the first launch: a warm handle is enough for the rest.
static void fail_each_call(Job *job) {
    const References before = references();
    long n = 0;
    for (bool more = true; more;) {
        CHECK_OK(miopenCreateWithStream(&job->handle, queue));
        more = survives_failure(job, ++n) && strcmp(shim.failed_call, "clSetKernelArg");
        CHECK_OK(miopenDestroy(job->handle));
        CHECK_REFERENCES(before);
    }
    CHECK_OK(miopenCreateWithStream(&job->handle, queue));
    CHECK_OK(miopenEnableProfiling(job->handle, true));
    CHECK_JOB(job);
    long warm = 1;
    while (survives_failure(job, warm)) warm++;
    CHECK(n > 5 && warm > 5, "the shim saw only %ld and %ld calls", n, warm);
    CHECK_OK(miopenDestroy(job->handle));
    CHECK_REFERENCES(before);
    job_free(job);
}

static void under_a_relu(void) { fail_each_call(job_relu(handle, 100)); }
static void under_a_convolution(void) { fail_each_call(job_convolution(handle, 32)); }
static void under_a_batch_norm(void) { fail_each_call(job_batch_norm(handle)); }
static void under_an_lstm(void) { fail_each_call(job_lstm(handle)); }

static void under_a_find(void) {
    Job *job = job_find(handle, 32);
    const References before = references();
    // A candidate that fails makes Find build another, which the handle keeps: only its end shows a leak.
    CHECK_OK(miopenCreateWithStream(&job->handle, queue));
    CHECK_JOB(job);
    long n = 1;
    while (survives_failure(job, n)) n += 1 + n / 32;
    CHECK_OK(miopenDestroy(job->handle));
    CHECK_REFERENCES(before);
    job_free(job);
}

static void under_create_and_set_stream(void) {
    cl_command_queue other = queue_make(NULL, 0);
    const References before = references();
    bool more = true;
    for (long n = 1; more; n++) {
        test_case("call %ld", n);
        miopenHandle_t own = NULL;
        arm(n);
        miopenStatus_t status = miopenCreate(&own);
        CHECK_EQUAL(own != NULL, status == miopenStatusSuccess);
        if (own && (status = miopenSetStream(own, other)) != miopenStatusSuccess)
            CHECK(queue_of(own) != other, "the queue changed");
        more = disarm_and_check(status, true);  // a platform that fails is left out
        CHECK_OK(miopenDestroy(own));
        CHECK_REFERENCES(before);
    }
    queue_release(other);
}

static const Test CHILDREN[] = {TEST(under_a_convolution), TEST(under_a_batch_norm), TEST(under_an_lstm),
                                TEST(under_a_find)};

// With stored kernels, which is another path and a much quicker one.
static void under_larger_operations(void) {
    CHECK_PASSED(RUN_CHILD("under", "MIOPEN_DISABLE_CACHE", test_format("MIOPEN_CUSTOM_CACHE_DIR=%s", test_folder()),
                           "MIOPEN_LOG_LEVEL=1"));
}

TEST_MAIN_WITH_CHILDREN(CHILDREN, TEST(under_create_and_set_stream), TEST(under_a_relu), TEST(under_larger_operations))
