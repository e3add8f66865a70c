// How a convolution's solver is chosen: Find, the search, stored results and their settings. The log is the evidence.
#include <dlfcn.h>
#include <miopen/miopen_internal.h>

#include "child.h"
#include "convolution.h"

// Only the implicit GEMM solvers and the fallback take it.
static const ConvShape SMALL = CONV("small", 2, 5, 7, {9, 11}, {2, 3});

#define INFO "MIOPEN_LOG_LEVEL=5"
#define STORE(folder) "MIOPEN_DEBUG_DISABLE_FIND_DB", test_format("MIOPEN_USER_DB_PATH=%s", folder)
#define TIMED "] timed "
#define SEARCHED ": search 0/"
#define FALLBACK "ConvDirectFallback"

#if MIOPEN_BACKEND_OPENCL
__attribute__((constructor)) static void watch_sources(void) { send_every_source_to_opencl(); }

// Stands before OpenCL's own. With SABOTAGE set, that text follows the epilogue's alpha in every tuned kernel.
cl_program clCreateProgramWithSource(cl_context in, cl_uint count, const char **texts, const size_t *lengths,
                                     cl_int *code) {
    static const char ALPHA[] = "old), alpha";
    __typeof__(clCreateProgramWithSource) *real = dlsym(RTLD_NEXT, "clCreateProgramWithSource");
    const char *sabotage = getenv("SABOTAGE");
    if (!sabotage) return real(in, count, texts, lengths, code);
    const char *text = test_format("%.*s", (int)(lengths ? lengths[0] : strlen(texts[0])), texts[0]);
    const char *alpha = strstr(strstr(text, "#define EPILOGUE {") ?: "", ALPHA);
    if (alpha && !strstr(text, "conv_fallback"))
        text = test_format("%.*s%s%s", (int)(alpha + strlen(ALPHA) - text), text, sabotage, alpha + strlen(ALPHA));
    return real(in, 1, &text, NULL, code);
}

static cl_event slow_event;

// With FAILED_LAUNCH set, the first launch fails with that code. With SLOW_LAUNCH, it seems to take a minute.
cl_int clEnqueueNDRangeKernel(cl_command_queue on, cl_kernel kernel, cl_uint rank, const size_t *offset,
                              const size_t *global, const size_t *local, cl_uint waits, const cl_event *list,
                              cl_event *event) {
    static bool has_launched;
    __typeof__(clEnqueueNDRangeKernel) *real = dlsym(RTLD_NEXT, "clEnqueueNDRangeKernel");
    const char *code = has_launched ? NULL : getenv("FAILED_LAUNCH");
    const cl_int status = code ? atoi(code) : real(on, kernel, rank, offset, global, local, waits, list, event);
    if (!has_launched && getenv("SLOW_LAUNCH")) clRetainEvent(slow_event = *event);
    has_launched = true;
    return status;
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t size, void *to, size_t *got) {
    __typeof__(clGetEventProfilingInfo) *real = dlsym(RTLD_NEXT, "clGetEventProfilingInfo");
    const cl_int status = real(event, name, size, to, got);
    if (event == slow_event && name == CL_PROFILING_COMMAND_END) *(cl_ulong *)to += 60000000000;
    return status;
}

#endif

static Conv *small(void) { return conv_make(&SMALL, (ConvFormat)FORMAT(miopenFloat, PACKED), FORWARD, RANDOM_REALS); }

static void check_run(const Conv *conv, int algorithm, const Buffer *workspace) {
    tensor_fill(conv->out, NAN);
    CHECK_OK(conv_run(conv, algorithm, 1, 0, workspace));
    CHECK_TENSOR(conv->out, conv_reference(conv));
}

static void find_and_run(const Conv *conv, const Buffer *workspace, bool exhaustive) {
    miopenConvAlgoPerf_t results[8];
    int count = 0;
    CHECK_OK(conv_find(conv, COUNT(results), &count, results, workspace, exhaustive));
    CHECK(count > 0, "nothing is reported");
    for (int i = 0; i < count; i++) {
        CHECK(results[i].time > 0 && results[i].time >= results[i ? i - 1 : 0].time, "time %d is %g", i,
              results[i].time);
        CHECK(results[i].memory <= workspace->bytes, "result %d needs more workspace than was given", i);
        for (int j = 0; j < i; j++) CHECK(results[i].fwd_algo != results[j].fwd_algo, "an algorithm is reported twice");
        check_run(conv, (int)results[i].fwd_algo, buffer_make(results[i].memory));
    }
    CHECK_UNCHANGED(conv->a);
    CHECK_UNCHANGED(conv->b);
    CHECK_GUARDS(workspace);
}

static void only_runs(void) { check_run(small(), miopenConvolutionFwdAlgoDirect, NULL); }
static void finds(void) { find_and_run(small(), buffer_make(0), false); }

static void sets_the_fast_mode(void) {
    const Conv *conv = small();
    miopenConvolutionFindMode_t mode;
    CHECK_REFUSED(miopenHiddenSetConvolutionFindMode(conv->desc, 8), "findMode");
    CHECK_OK(miopenGetConvolutionFindMode(conv->desc, &mode));
    CHECK_EQUAL(mode, miopenConvolutionFindModeNormal);
    CHECK_OK(miopenSetConvolutionFindMode(conv->desc, miopenConvolutionFindModeFast));
    find_and_run(conv, buffer_make(0), false);
}

static void lists_winograd(void) {
    const ConvShape shape = CONV("3x3", 8, 64, 64, {32, 32}, {3, 3}, {1, 1});
    const Conv *conv = conv_make(&shape, (ConvFormat)FORMAT(miopenFloat, PACKED), FORWARD, RANDOM_REALS);
    size_t count;
    CHECK_OK(conv_solution_count(conv, &count));
}

static void immediate_mode_learns_from_find(void) {
    const Conv *conv = conv_make(&SMALL, (ConvFormat)FORMAT(miopenFloat, PACKED), BACKWARD_DATA, RANDOM_REALS);
    miopenConvSolution_t best;
    miopenConvAlgoPerf_t result;
    int count;
    CHECK_OK(conv_solutions(conv, 1, NULL, &best));
    CHECK_OK(conv_find(conv, 1, &count, &result, conv_workspace(conv), false));
    CHECK_OK(conv_solutions(conv, 1, NULL, &best));
    CHECK(best.time == result.time && best.workspace_size == result.memory, "the list has %g ms", best.time);
}

// Implicit GEMM takes this layer too, but the cost model prefers the depthwise solver.
static void names_each_algorithm(void) {
    const ConvShape shape = CONV("depthwise", 2, 16, 16, {14, 14}, {3, 3}, {1, 1}, .groups = 16);
    const Conv *conv = conv_make(&shape, (ConvFormat)FORMAT(miopenFloat, PACKED), FORWARD, RANDOM_REALS);
    check_run(conv, miopenConvolutionFwdAlgoImplicitGEMM, NULL);
    miopenConvAlgoPerf_t results[8];
    int count = 0;
    CHECK_OK(conv_find(conv, COUNT(results), &count, results, NULL, false));
    CHECK_EQUAL(count, 2);
    check_run(conv, miopenConvolutionFwdAlgoImplicitGEMM, NULL);
    check_run(conv, miopenConvolutionFwdAlgoDirect, NULL);
}

// Zeros would hide a wrong kernel, if the search used the caller's data.
static void searches(void) {
    const Conv *zeros = small();
    miopenConvAlgoPerf_t result;
    int count;
    tensor_fill(zeros->x, 0);
    CHECK_OK(conv_find(zeros, 1, &count, &result, NULL, true));
    only_runs();
}

static void is_deterministic(void) {
    const Conv *conv = small();
    CHECK_OK(miopenSetConvolutionAttribute(conv->desc, MIOPEN_CONVOLUTION_ATTRIB_DETERMINISTIC, 1));
    check_run(conv, 0, NULL);
}

static void has_no_solution(void) {
    const Conv *conv = small();
    miopenConvAlgoPerf_t result;
    int count;
    size_t solutions = 1;
    CHECK_OK(conv_solution_count(conv, &solutions));
    CHECK_EQUAL(solutions, 0);
    CHECK_STATUS(conv_find(conv, 1, &count, &result, NULL, false), miopenStatusUnsupportedOp);
    only_runs();
}

static void is_refused(void) { CHECK_REFUSED(conv_run(small(), 0, 1, 0, NULL), "MIOPEN_DEBUG_FIND_ONLY_SOLVER"); }

static void large_layer(void) {
    const ConvShape shape = CONV("large", 1, 64, 64, {224, 224}, {3, 3}, {1, 1});
    const Conv *conv = conv_make(&shape, (ConvFormat)FORMAT(miopenFloat, PACKED), FORWARD, SMALL_INTEGERS);
    miopenConvAlgoPerf_t results[8];
    int count;
    CHECK_OK(conv_find(conv, COUNT(results), &count, results, conv_workspace(conv), false));
}

// The fallback's kernel is built, but does not have to run.
static void lands_on_fallback(void) {
    miopenTensorDescriptor_t x, w;
    CHECK_OK(miopenCreateTensorDescriptor(&x));
    CHECK_OK(miopenCreateTensorDescriptor(&w));
    CHECK_OK(miopenSet4dTensorDescriptor(w, miopenFloat, 64, 64, 3, 3));
    for (int batch = 64; batch < 66; batch++) {
        miopenFusionPlanDescriptor_t plan;
        miopenFusionOpDescriptor_t op;
        CHECK_OK(
            miopenSetNdTensorDescriptorWithLayout(x, miopenFloat, miopenTensorNCHWc4, (int[]){batch, 64, 224, 224}, 4));
        CHECK_OK(miopenCreateFusionPlan(&plan, miopenVerticalFusion, x));
        CHECK_OK(miopenCreateOpConvForward(plan, &op, small()->desc, w));
        CHECK_OK(miopenCompileFusionPlan(handle, plan));
        CHECK_OK(miopenDestroyFusionPlan(plan));
    }
    CHECK_OK(miopenDestroyTensorDescriptor(x));
    CHECK_OK(miopenDestroyTensorDescriptor(w));
}

// What a child has logged, if it has passed. Children share a kernel cache, unless they sabotage their kernels.
static const char *kernel_cache;
#define LOG_OF(name, ...)                                                                                         \
    log_of(RUN_CHILD(name, INFO, "MIOPEN_DISABLE_CACHE", test_format("MIOPEN_CUSTOM_CACHE_DIR=%s", kernel_cache), \
                     __VA_ARGS__))

static const char *log_of(const Child *child) {
    CHECK_PASSED(child);
    return child->err;
}

#define CHECK_HAS(log, part) check_has(log, part, __LINE__)
static void check_has(const char *log, const char *part, int line) {
    check_that(strstr(log, part), __FILE__, line, "\"%s\" is missing from:\n%s", part, log);
}

// The `solver:config` that follows `marker`.
static const char *candidate_after(const char *log, const char *marker) {
    const char *at = strstr(log, marker);
    if (!CHECK(at, "\"%s\" is missing from:\n%s", marker, log)) return "";
    at += strlen(marker);
    return test_format("%.*s", (int)strcspn(at, " "), at);
}

// As the line that reports a choice gives it.
static const char *least_time(const char *log) {
    double least = INFINITY;
    for (const char *at = log; (at = strstr(at, "measured_us=")); at++) least = fmin(least, atof(strchr(at, '=') + 1));
    return test_format("(measured %.2f us)", least);
}

static void results_and_profiling(void) {
    const ConvShape shape = CONV("several algorithms", 2, 32, 32, {16, 16}, {3, 3}, {1, 1});
    EACH_DIRECTION(direction) {
        const Conv *conv = conv_make(&shape, (ConvFormat)FORMAT(miopenFloat, PACKED), direction, RANDOM_REALS);
        find_and_run(conv, conv_workspace(conv), false);
        find_and_run(conv, buffer_make(0), false);
    }
    const Conv *conv = small();
    miopenConvAlgoPerf_t result;
    int count;
    float time;
    CHECK_OK(miopenEnableProfiling(handle, true));
    for (int round = 0; round < 2; round++) {
        check_run(conv, 0, NULL);
        CHECK_OK(miopenGetKernelTime(handle, &time));
        CHECK(time > 0, "profiling is off");
        CHECK_OK(conv_find(conv, 1, &count, &result, NULL, false));
        CHECK_OK(miopenGetKernelTime(handle, &time));
        CHECK(time == 0, "the kernel time is %g after a Find", time);
    }
    CHECK_OK(miopenEnableProfiling(handle, false));
}

static void weight_gradients_of_every_filter_width(void) {
    for (int width = 1; width <= 16; width++) {
        const ConvShape shape = CONV("filter width", 2, 3, 5, {9, 40}, {3, width});
        const Conv *conv = conv_make(&shape, (ConvFormat)FORMAT(miopenFloat, PACKED), BACKWARD_WEIGHTS, RANDOM_REALS);
        find_and_run(conv, conv_workspace(conv), false);
    }
}

static void the_fallback_is_the_last_resort(void) {
    kernel_cache = test_folder();
    CHECK_COUNT(LOG_OF("only_runs", NULL), FALLBACK, 0);
    const char *log = LOG_OF("large_layer", NULL);
    CHECK_HAS(log, TIMED);
    CHECK_COUNT(log, FALLBACK, 0);
    CHECK_COUNT(LOG_OF("lands_on_fallback", NULL), "the slow fallback runs", 1);
    CHECK_HAS(RUN_CHILD("lands_on_fallback", "MIOPEN_LOG_LEVEL=6")->err, "declines: a tensor has a vector layout");
}

static void an_algorithm_counts_once_it_is_reported(void) {
    const char *log = log_of(RUN_CHILD("names_each_algorithm", INFO, "MIOPEN_FIND_MODE=normal"));
    CHECK_COUNT(log, "] chose ConvDepthwise:", 2);
    CHECK_COUNT(log, "] chose ConvImplicitGemm", 1);
}

static void stored_results_and_find_modes(void) {
    kernel_cache = test_folder();
    const char *folder = test_folder(), *log = LOG_OF("finds", STORE(folder), "MIOPEN_FIND_MODE=fast");
    CHECK_COUNT(log, TIMED, 0);
    CHECK_HAS(log, "(estimated ");
    const char *by_estimate = candidate_after(log, "] chose ");

    log = LOG_OF("finds", STORE(folder));
    const char *winner = test_format("] chose %s %s", candidate_after(log, "] chose "), least_time(log));
    CHECK_HAS(log, winner);
    CHECK_HAS(LOG_OF("only_runs", STORE(folder)), winner);
    CHECK_HAS(LOG_OF("finds", STORE(folder), "MIOPEN_FIND_MODE=fast"), winner);
    CHECK_COUNT(LOG_OF("finds", STORE(folder)), TIMED, 0);
    CHECK_HAS(LOG_OF("only_runs", STORE(test_folder()), test_format("MIOPEN_SYSTEM_DB_PATH=%s", folder)), winner);

    const char *estimated = test_format("] chose %s (estimated ", by_estimate);
    CHECK_HAS(LOG_OF("is_deterministic", STORE(folder)), estimated);
    CHECK_HAS(LOG_OF("only_runs", test_format("MIOPEN_USER_DB_PATH=%s", folder)), estimated);
    CHECK_HAS(LOG_OF("finds", STORE(folder), "MIOPEN_FIND_MODE=normal"), TIMED);
    CHECK_COUNT(LOG_OF("sets_the_fast_mode", STORE(test_folder()), "MIOPEN_FIND_MODE=normal"), TIMED, 0);

    // A result that no candidate of this process matches neither runs nor answers a Find.
    folder = test_folder();
    LOG_OF("finds", STORE(folder), "MIOPEN_DEBUG_FIND_ONLY_SOLVER=1");
    CHECK_COUNT(LOG_OF("only_runs", STORE(folder)), FALLBACK, 0);
    CHECK_HAS(LOG_OF("finds", STORE(folder)), TIMED);
}

static void the_search_and_its_enforcement(void) {
    static const struct {
        const char *child, *enforce;
        int searches;
    } STEPS[] = {
        {"finds", "NONE", 0},
        {"searches", "NONE", 1},
        {"searches", "NONE", 0},
        {"finds", "SEARCH", 0},
        {"finds", "DB_UPDATE", 0},
        {"searches", "DB_UPDATE", 1},
        {"finds", "SEARCH_DB_UPDATE", 1},
        {"searches", "DB_CLEAN", 0},
        {"finds", "SEARCH", 1},
    };
    kernel_cache = test_folder();
    const char *folder = test_folder();
    for (size_t i = 0; i < COUNT(STEPS); i++) {
        test_case("step %zu", i);
        const char *log =
            LOG_OF(STEPS[i].child, STORE(folder), test_format("MIOPEN_FIND_ENFORCE=%s", STEPS[i].enforce));
        CHECK_COUNT(log, SEARCHED, STEPS[i].searches);
        CHECK_COUNT(log, "wrong result", 0);
    }
}

static void a_search_keeps_to_its_time(void) {
    kernel_cache = test_folder();
    const char *folder = test_folder(), *const limit = "MIOPEN_SEARCH_SECONDS=0.001";
    CHECK_HAS(LOG_OF("searches", STORE(folder), limit), "run out of time after 1 of");
    CHECK_COUNT(LOG_OF("searches", STORE(folder), limit), SEARCHED, 0);
    const char *log = LOG_OF("searches", STORE(folder), "MIOPEN_FIND_ENFORCE=SEARCH");
    CHECK_COUNT(log, SEARCHED, 1);
    CHECK_COUNT(log, "run out of time", 0);
}

#if MIOPEN_BACKEND_OPENCL
static void broken_kernels_give_way(void) {
    const char *folder = test_folder(), *const wrong = "SABOTAGE=* 1.001f";
    const char *const unbuildable = "SABOTAGE=)";
    const char *log = log_of(RUN_CHILD("searches", INFO, STORE(folder), wrong));
    CHECK_HAS(log, "gives a wrong result");
    CHECK_HAS(log, "] chose " FALLBACK);
    CHECK_HAS(log_of(RUN_CHILD("is_deterministic", INFO, STORE(folder), wrong)), "] chose " FALLBACK);
    CHECK_HAS(log_of(RUN_CHILD("only_runs", unbuildable)), "does not build, and gives way");
    CHECK_HAS(log_of(RUN_CHILD("finds", INFO, unbuildable)), TIMED FALLBACK);
}

static void only_a_lasting_failure_is_final(void) {
    kernel_cache = test_folder();
    for (int lasts = 0; lasts < 2; lasts++) {
        const char *folder = test_folder();
        const int code = lasts ? CL_INVALID_WORK_GROUP_SIZE : CL_OUT_OF_RESOURCES;
        test_case("code %d", code);
        const char *log = LOG_OF("finds", STORE(folder), test_format("FAILED_LAUNCH=%d", code));
        const char *failed = candidate_after(log, "Warning [miopenFindConvolutionForwardAlgorithm] ");
        CHECK_COUNT(LOG_OF("only_runs", STORE(folder)), test_format("] chose %s ", failed), 0);
        CHECK_COUNT(LOG_OF("finds", STORE(folder)), test_format(TIMED "%s ", failed), !lasts);
        CHECK_COUNT(LOG_OF("finds", STORE(folder)), TIMED, 0);
    }
}
#endif

static void solvers_are_forced_and_banned(void) {
    kernel_cache = test_folder();
    const char *log = LOG_OF("finds", NULL), *last = log;
    for (const char *line = log; (line = strstr(line, TIMED)); line++) last = line;
    const char *pinned = candidate_after(last, TIMED);
    log = LOG_OF("finds", test_format("MIOPEN_DEBUG_FIND_ONLY_SOLVER=%s", pinned));
    CHECK_COUNT(log, TIMED, 1);
    CHECK_HAS(log, test_format("] chose %s ", pinned));
    CHECK_COUNT(LOG_OF("finds", test_format("MIOPEN_DEBUG_BAN_SOLVER=%s", pinned)), test_format("%s ", pinned), 0);

    CHECK_HAS(LOG_OF("finds", "MIOPEN_DEBUG_FIND_ONLY_SOLVER=convDIRECTfallback;0x4"), "] chose " FALLBACK);
    CHECK_HAS(LOG_OF("finds", "MIOPEN_DEBUG_CONV_IMPLICIT_GEMM=0"), "] chose " FALLBACK);
    CHECK_HAS(LOG_OF("has_no_solution", "MIOPEN_DEBUG_CONV_IMPLICIT_GEMM=0", "MIOPEN_DEBUG_CONV_DIRECT=0"),
              "leave no solver");
    CHECK_HAS(RUN_CHILD("only_runs", "MIOPEN_LOG_LEVEL=6", "MIOPEN_DEBUG_CONV_WINOGRAD=0")->err,
              "MIOPEN_DEBUG_CONV_WINOGRAD is off");
    CHECK_HAS(RUN_CHILD("lists_winograd", "MIOPEN_LOG_LEVEL=6", "MIOPEN_DEBUG_BAN_SOLVER=10")->err,
              "ConvWinograd6x6:f4-chunks2 is left out by MIOPEN_DEBUG_BAN_SOLVER");
    LOG_OF("is_refused", "MIOPEN_DEBUG_FIND_ONLY_SOLVER=NoSuchSolver");
}

#if MIOPEN_BACKEND_OPENCL
// Some drivers compile in a kernel's first launch.
static void the_first_launch_is_not_timed(void) {
    const char *log = log_of(RUN_CHILD("finds", INFO, "SLOW_LAUNCH=1", "MIOPEN_FIND_MODE=normal"));
    CHECK_HAS(log, "measured_us=");
    for (const char *at = log; (at = strstr(at, "measured_us=")); at++)
        CHECK(atof(strchr(at, '=') + 1) < 60e6, "the first launch counts in:\n%s", log);
}
#endif

static const Test CHILDREN[] = {
    TEST(only_runs),
    TEST(finds),
    TEST(searches),
    TEST(is_deterministic),
    TEST(has_no_solution),
    TEST(lists_winograd),
    TEST(sets_the_fast_mode),
    TEST(is_refused),
    TEST(large_layer),
    TEST(lands_on_fallback),
    TEST(names_each_algorithm),
};

TEST_MAIN_WITH_CHILDREN(CHILDREN, OPENCL_ONLY(TEST(the_first_launch_is_not_timed)) TEST(results_and_profiling),
                        TEST(immediate_mode_learns_from_find), TEST(the_fallback_is_the_last_resort),
                        TEST(an_algorithm_counts_once_it_is_reported), TEST(stored_results_and_find_modes),
                        TEST(the_search_and_its_enforcement),
                        OPENCL_ONLY(TEST(broken_kernels_give_way))
                        TEST(solvers_are_forced_and_banned), TEST(weight_gradients_of_every_filter_width), OPENCL_ONLY(TEST(only_a_lasting_failure_is_final)) TEST(a_search_keeps_to_its_time))
