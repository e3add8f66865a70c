// MIOPEN_LOG_LEVEL, MIOPEN_ENABLE_LOGGING and the text of the last error.
#include <pthread.h>

#include "child.h"
#include "job.h"

static void succeed_and_fail(void) {
    CHECK_ONCE(job_relu(handle, 100));
    CHECK_REFUSED(miopenGetKernelTime(handle, NULL), "time");
}

static void each_level_includes_those_before_it(void) {
    typedef struct {
        const char *setting;
        int level;
    } Row;
    const Row rows[] = {{"MIOPEN_LOG_LEVEL", 4},
                        {"MIOPEN_LOG_LEVEL=1", 1},
                        {"MIOPEN_LOG_LEVEL=3", 3},
                        {"MIOPEN_LOG_LEVEL=5", 5},
                        {"MIOPEN_LOG_LEVEL=6", 6}};
    EACH(Row, row, rows) {
        test_case("%s", row->setting);
        const Child *child = RUN_CHILD("succeed_and_fail", row->setting, "MIOPEN_GPU_SYNC=perhaps");
        CHECK_PASSED(child);
        CHECK_COUNT(child->err, "MIOpen Error: miopenGetKernelTime: time: is null", row->level >= 3);
        CHECK_COUNT(child->err, LOG_PREFIX "Warning [miopenCreate] MIOPEN_GPU_SYNC is \"perhaps\"", row->level >= 4);
        CHECK_COUNT(child->err, LOG_PREFIX "Info [miopenCreate] device ", row->level >= 5);
        CHECK_COUNT(child->err, "] launch activation_forward", row->level >= 6);
        CHECK_COUNT(child->out, "\n", 3);  // the harness's own lines
    }
}

static void calls_are_logged_at_any_level(void) {
    const Child *child = RUN_CHILD("succeed_and_fail", "MIOPEN_ENABLE_LOGGING=1", "MIOPEN_LOG_LEVEL=1");
    CHECK_PASSED(child);
    CHECK_COUNT(child->err, LOG_PREFIX "miopenStatus_t miopenActivationForward(miopenHandle_t handle, ", 1);
    CHECK_COUNT(child->err, LOG_PREFIX "\talpha = 1", 1);
}

static void *fail_on_this_thread(void *unused) {
    CHECK(!*miopenExtGetLastError(), "a new thread has the error \"%s\"", miopenExtGetLastError());
    CHECK_REFUSED(miopenGetStream(handle, NULL), "streamID");
    return unused;
}

static void last_error_belongs_to_the_thread_and_outlasts_success(void) {
    CHECK_REFUSED(miopenGetKernelTime(handle, NULL), "time");
    pthread_t other;
    CHECK_EQUAL(pthread_create(&other, NULL, fail_on_this_thread, NULL), 0);
    pthread_join(other, NULL);
    CHECK_OK(miopenEnableProfiling(handle, false));
    CHECK_COUNT(miopenExtGetLastError(), "miopenGetKernelTime: time: ", 1);
}

static const Test CHILDREN[] = {TEST(succeed_and_fail)};

TEST_MAIN_WITH_CHILDREN(CHILDREN, TEST(each_level_includes_those_before_it), TEST(calls_are_logged_at_any_level),
                        TEST(last_error_belongs_to_the_thread_and_outlasts_success))
