// What users learn when a kernel's build fails, warns or hangs.
#include "child.h"
#include "job.h"
#include "shim.h"

static void build_fails(void) {
    shim.source_suffix = "\nkernel void broken(void) { undeclared_name; }\n";
    Job *job = job_relu(handle, 100);
    for (int call = 0; call < 2; call++) {
        CHECK_STATUS(job->run(job), miopenStatusUnknownError);
        CHECK_COUNT(miopenExtGetLastError(), "clBuildProgram failed with CL_BUILD_PROGRAM_FAILURE", 1);
        CHECK(strstr(miopenExtGetLastError(), "undeclared_name"), "no log: %s", miopenExtGetLastError());
    }
    CHECK_EQUAL(shim.from_source, 1);
    job_free(job);
}

static void build_warns(void) {
    shim.source_suffix = "\n#warning mind the gap\n";
    CHECK_ONCE(job_relu(handle, 100));
}

static void build_hangs(void) {
    const References before = references();
    miopenHandle_t own;
    CHECK_OK(miopenCreate(&own));
    Job *job = job_relu(own, 100);
    shim.hold_builds = true;
    CHECK_STATUS(job->run(job), miopenStatusUnknownError);
    CHECK_COUNT(miopenExtGetLastError(), "has not ended after 250ms (MIOPEN_BUILD_TIMEOUT", 1);
    // The abandoned build outlives its handle, and then releases what it holds.
    job_free(job);
    CHECK_OK(miopenDestroy(own));
    shim.hold_builds = false;
    CHECK(EVENTUALLY(references().of[PROGRAMS] == 0), "the program was never released");
    CHECK_REFERENCES(before);
}

static void a_failure_carries_the_log(void) { CHECK_PASSED(RUN_CHILD("build_fails", "MIOPEN_LOG_LEVEL")); }

static void warnings_are_logged(void) {
    // A driver's own cache may keep the binary without its log.
    const Child *child = RUN_CHILD("build_warns", "POCL_KERNEL_CACHE=0", "CUDA_CACHE_DISABLE=1",
                                   "MESA_SHADER_CACHE_DISABLE=true", test_format("POCL_CACHE_DIR=%s", test_folder()));
    CHECK_PASSED(child);
    const char *line = strstr(child->err, "MIOpen(OpenCL): Warning [miopenActivationForward] kernel activation");
    CHECK(line && strstr(line, "mind the gap"), "no warning in: %s", child->err);
}

static void a_hang_is_an_error(void) { CHECK_PASSED(RUN_CHILD("build_hangs", "MIOPEN_BUILD_TIMEOUT=0.25")); }

static void first_candidate_hangs(void) {
    shim.hold_one_build = true;
    CHECK_ONCE(job_convolution(handle, 32));
}

static void a_candidate_that_hangs_gives_way(void) {
    const Child *child = RUN_CHILD("first_candidate_hangs", "MIOPEN_BUILD_TIMEOUT=12");
    CHECK_PASSED(child);
    CHECK(strstr(child->err, "gives way"), "no warning in: %s", child->err);
}

static void finds_with_a_broken_compiler(void) {
    shim.source_suffix = "\n#error out of order\n";
    Job *job = job_find(handle, 32);
    CHECK_STATUS(job->run(job), miopenStatusUnknownError);
    CHECK(strstr(miopenExtGetLastError(), "out of order"), "%s", miopenExtGetLastError());
    job_free(job);
}

static void finds_with_a_sound_compiler(void) { CHECK_ONCE(job_find(handle, 32)); }

static void a_broken_compiler_leaves_no_trace(void) {
    const char *const stored = test_format("MIOPEN_USER_DB_PATH=%s", test_folder());
    CHECK_PASSED(RUN_CHILD("with_a_broken_compiler", "MIOPEN_DEBUG_DISABLE_FIND_DB", stored));
    CHECK_PASSED(RUN_CHILD("with_a_sound_compiler", "MIOPEN_DEBUG_DISABLE_FIND_DB", stored, "MIOPEN_FIND_MODE=FAST"));
}

// Nothing runs, so the buffers need not be as large as their descriptors.
static void relu_on_2_to_the_35_floats(void) {
    Job *job = job_relu(handle, 100);
    for (int slot = 0; slot < 2; slot++)
        CHECK_OK(miopenSet4dTensorDescriptor(job->descs[slot], miopenFloat, 1 << 12, 1 << 12, 1 << 6, 1 << 5));
    shim.buffers_are_endless = shim.skips_launches = true;
    CHECK_OK(job->run(job));
    CHECK(shim.launched_items > UINT32_MAX, "only %ld work-items were launched", shim.launched_items);
    job_free(job);
}

static void a_huge_launch_runs_in_pieces(void) { CHECK_PASSED(RUN_CHILD("relu_on_2", "MIOPEN_DEVICE_CLASS=gpu")); }

static const Test CHILDREN[] = {TEST(first_candidate_hangs),
                                TEST(finds_with_a_broken_compiler),
                                TEST(finds_with_a_sound_compiler),
                                TEST(relu_on_2_to_the_35_floats),
                                TEST(build_fails),
                                TEST(build_warns),
                                TEST(build_hangs)};

TEST_MAIN_WITH_CHILDREN(CHILDREN, TEST(a_failure_carries_the_log), TEST(warnings_are_logged), TEST(a_hang_is_an_error),
                        TEST(a_candidate_that_hangs_gives_way), TEST(a_broken_compiler_leaves_no_trace),
                        TEST(a_huge_launch_runs_in_pieces))
