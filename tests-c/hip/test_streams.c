// Streams, graphs and pointers on a GPU, or on the stand-in for AMD's runtime; and what takes their place on a CPU.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "child.h"
#include "convolution.h"
#include "gpu.h"
#include "job.h"

static void check_result(const Job *job) {
    if (gpu_computes()) CHECK_OUTPUT(job);
    else CHECK_OK(miopenExtFinish(job->handle));
}

static void check_run(const Job *job) {
    if (CHECK_OK(job->run(job))) check_result(job);
}

static miopenHandle_t handle_on(Stream stream) {
    miopenHandle_t made = NULL;
    CHECK_OK(miopenCreateWithStream(&made, stream));
    return made;
}

static void null_is_the_default_stream(void) {
    Stream own = stream_make();
    miopenHandle_t on = handle_on(NULL);
    CHECK(!queue_of(on) && !queue_of(handle), "another stream");
    Job *job = job_batch_norm(on);
    const Stream streams[] = {NULL, own, (Stream)2, NULL};
    EACH(Stream, stream, streams) {
        CHECK_OK(miopenSetStream(on, *stream));
        CHECK(queue_of(on) == *stream, "another stream");
        check_run(job);
    }
    job_free(job);
    CHECK_OK(miopenDestroy(on));
    stream_destroy(own);
}

// Both jobs take scratch memory. The first stream is held, and even destroyed, while the second runs.
static void scratch_outlasts_a_change_of_stream(void) {
    miopenHandle_t on = handle_on(NULL);
    Job *held = job_batch_norm(on), *other = job_batch_norm(on);
    check_run(held);
    for (int round = 0; round < 3; round++) {
        Stream first = stream_make(), second = stream_make();
        CHECK_OK(miopenSetStream(on, first));
        Gate *gate = gate_close(first);
        CHECK_OK(held->run(held));
        if (round == 2) stream_destroy(first);
        CHECK_OK(miopenSetStream(on, second));
        check_run(other);
        gate_open(gate);
        CHECK_OK(miopenExtFree(on, memory_from(on, 1)));  // waits for the whole device
        check_result(held);
        CHECK_OK(miopenSetStream(on, NULL));
        if (round < 2) stream_destroy(first);
        stream_destroy(second);
    }
    job_free(held), job_free(other);
    CHECK_OK(miopenDestroy(on));
}

static int allocated, freed;

// Its pointers are aligned to nothing.
static void *allocate_odd(void *unused, size_t bytes) {
    return (void)unused, allocated++, (char *)memory_from(handle, bytes + 1) + 1;
}
static void free_odd(void *unused, void *memory) {
    (void)unused, freed++, CHECK_OK(miopenExtFree(handle, (char *)memory - 1));
}

static void the_callers_allocator_gets_back_only_what_is_idle(void) {
    Stream first = stream_make(), second = stream_make();
    miopenHandle_t on = handle_on(first);
    CHECK_OK(miopenSetAllocator(on, allocate_odd, free_odd, NULL));
    Job *held = job_batch_norm(on), *other = job_batch_norm(on);
    check_run(held);
    Gate *gate = gate_close(first);
    CHECK_OK(held->run(held));
    CHECK_OK(miopenSetStream(on, second));
    check_run(other);
    CHECK(allocated == 2 && freed == 0, "%d allocated, %d freed", allocated, freed);
    gate_open(gate);
    job_free(held), job_free(other);
    CHECK_OK(miopenDestroy(on));
    CHECK_EQUAL(freed, 2);
    stream_destroy(first), stream_destroy(second);
}

// The warm call is on another stream. The graph then outlives larger calls, and the handle.
static void calls_are_captured_and_replayed(void) {
    Stream stream = stream_make();
    miopenHandle_t on = handle_on(NULL), reader = handle_on(stream);
    Job *jobs[] = {job_relu(on, 100), job_batch_norm(on), job_convolution(on, 32), job_lstm(on)};
    for (size_t i = 0; i < COUNT(jobs); i++) check_run(jobs[i]);
    CHECK_OK(miopenSetStream(on, stream));
    capture_begin(stream);
    for (size_t i = 0; i < COUNT(jobs); i++) CHECK_OK(jobs[i]->run(jobs[i]));
    CHECK_STATUS(miopenExtFinish(on), miopenStatusUnsupportedOp);
    void *graph = capture_end(stream);

    for (int replay = 0; replay < 3; replay++) {
        if (replay == 1) {
            Job *search = job_find(on, 4096);
            search->is_exhaustive = gpu_computes();
            check_run(search), job_free(search);
        }
        if (replay == 2) CHECK_OK(miopenDestroy(on));
        graph_launch(graph, stream);
        for (size_t i = 0; i < COUNT(jobs); i++) jobs[i]->handle = reader, check_result(jobs[i]);
    }
    graph_destroy(graph);
    for (size_t i = 0; i < COUNT(jobs); i++) job_free(jobs[i]);
    CHECK_OK(miopenDestroy(reader));
    stream_destroy(stream);
}

// One step and two classes of equal scores, so the loss is ln 2; with the overwritten label it would be infinite.
static void a_graph_keeps_its_own_copy_of_host_arrays(void) {
    Stream stream = stream_make();
    miopenHandle_t on = handle_on(stream);
    Tensor *scores = tensor_fill(tensor_make(miopenFloat, (Shape)SHAPE(1, 1, 2), PACKED), 0);
    Tensor *gradients = tensor_make(miopenFloat, scores->shape, PACKED),
           *loss = tensor_make(miopenFloat, (Shape)SHAPE(1), PACKED);
    const Buffer *workspace = buffer_make(1 << 16);
    miopenCTCLossDescriptor_t ctc;
    CHECK_OK(miopenCreateCTCLossDescriptor(&ctc));
    int one = 1;
    for (int is_captured = 0; is_captured < 2; is_captured++) {
        CHECK_OK(miopenExtFinish(on));
        if (is_captured) capture_begin(stream);
        CHECK_OK(miopenCTCLoss(on, scores->desc, scores->mem, &one, &one, &one, loss->mem, gradients->desc,
                               gradients->mem, MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC, ctc, workspace->mem,
                               workspace->bytes));
    }
    void *graph = capture_end(stream);
    one = 7;
    tensor_fill(loss, NAN), buffer_write(workspace, test_alloc(workspace->bytes, 1));
    graph_launch(graph, stream);
    CHECK_OK(miopenExtFinish(on));
    if (gpu_computes()) CHECK_TENSOR(loss, (&(Expected){log(2), 8 * FLOAT_EPSILON}));
    graph_destroy(graph);
    CHECK_OK(miopenDestroyCTCLossDescriptor(ctc));
    CHECK_OK(miopenDestroy(on));
    stream_destroy(stream);
}

static void foreign_and_short_memory_is_refused(void) {
    const Tensor *x = tensor_make_random(miopenFloat, (Shape)SHAPE(1024, 1024), PACKED);
    void *small;
    stream_destroy(stream_make());
    GPU("cuMemAlloc_v2", "hipMalloc", &small, (size_t)1024);
    void *const wrong[] = {x->values, small, (char *)x->mem + 2};
    for (size_t i = 0; i < COUNT(wrong); i++) CHECK_REFUSED(miopenSetTensor(handle, x->desc, wrong[i], &ONE), "y");
    GPU("cuMemFree_v2", "hipFree", small);
    CHECK_UNCHANGED(x);
}

static void *run_on_a_new_thread(void *job) { return check_run(job), NULL; }

// A new thread has no context, or is on GPU 0.
static void a_handle_keeps_its_device(void) {
    int count, current = -1;
    GPU("cuDeviceGetCount", "hipGetDeviceCount", &count);
    const int last = is_nvidia() ? 0 : count - 1;
    Stream first = stream_make();
    if (last) GPU("", "hipSetDevice", last);
    miopenHandle_t on;
    miopenExtDeviceInfo_t info;
    CHECK_OK(miopenCreate(&on));
    CHECK_OK(miopenExtGetHandleDeviceInfo(on, &info, sizeof info));
    CHECK_EQUAL(info.device, last);
    if (last) GPU("", "hipSetDevice", 0);
    if (last) CHECK_REFUSED(miopenSetStream(on, first), "streamID");
    Job *job = job_batch_norm(on);
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, run_on_a_new_thread, job) || pthread_join(thread, NULL), 0);
    check_run(job), job_free(job);
    GPU("cuCtxGetDevice", "hipGetDevice", &current);
    CHECK_EQUAL(current, 0);
    CHECK_OK(miopenDestroy(on));
    stream_destroy(first);
}

static void one_handle_after_another(void) {
    for (int round = 0; round < 3; round++) {
        miopenHandle_t on = handle_on(NULL);
        Job *job = job_relu(on, 100);
        CHECK_OK(job->run(job));
        job_free(job);
        CHECK_OK(miopenDestroy(on));
    }
}

static void handles_share_their_builds(void) {
    const Child *child = RUN_CHILD("one_handle_after_another", "MIOPEN_LOG_LEVEL=5");
    CHECK_PASSED(child);
    CHECK_COUNT(child->err, ": compiled in ", 1);
}

// The Nth call of the runtime fails, for every N. Nothing may leak, a graph's memory included.
static void each_failure_of_the_stand_in_is_a_status(void) {
    atomic_long *live = gpu_function("", "stand_in_live_objects"),
                *left = gpu_function("", "stand_in_calls_until_failure");
    CHECK_OK(miopenDestroy(handle_on(NULL)));
    const long before = *live;
    calls_are_captured_and_replayed();
    int failures = 0;
    for (bool has_failed = true; has_failed; failures++) {
        miopenHandle_t on = handle_on(NULL);
        Job *job = job_batch_norm(on);
        CHECK_OK(miopenEnableProfiling(on, true));
        *left = failures + 1;
        const miopenStatus_t status = job->run(job);
        has_failed = *left <= 0, *left = 0;
        CHECK_STATUS(status, has_failed ? miopenStatusAllocFailed : miopenStatusSuccess);
        CHECK(!has_failed || strstr(miopenExtGetLastError(), "failed with hipErrorOutOfMemory"), "%s",
              miopenExtGetLastError());
        check_run(job), job_free(job);
        CHECK_OK(miopenDestroy(on));
    }
    CHECK(failures > 5, "only %d calls", failures);
    CHECK_EQUAL(*live, before);
}

static void a_cpu_has_no_stream(void) {
    miopenHandle_t on = NULL;
    CHECK(!queue_of(handle), "a stream");
    CHECK_OK(miopenSetStream(handle, NULL));
    CHECK_REFUSED(miopenSetStream(handle, (Stream)&on), "streamID");
    CHECK_REFUSED(miopenCreateWithStream(&on, (Stream)&on), "stream");
}

static void a_cpu_works_on_the_callers_memory_and_has_finished_on_return(void) {
    enum { COUNT = 1 << 22 };
    const Tensor *y = tensor_make(miopenFloat, (Shape)SHAPE(COUNT), PACKED);
    float *own = (float *)test_alloc(COUNT + 2, sizeof *own) + 1;
    CHECK_OK(miopenSetTensor(handle, y->desc, own, &ONE));
    CHECK(own[COUNT - 1] == 1 && own[0] == 1 && own[-1] == 0 && own[COUNT] == 0, "wrong values");
    void *unmapped = mmap(NULL, y->buffer->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(unmapped, y->buffer->bytes);
    CHECK_REFUSED(miopenSetTensor(handle, y->desc, unmapped, &ONE), "y");
    CHECK_REFUSED(miopenSetTensor(handle, y->desc, (char *)own + 1, &ONE), "y");
}

int main(int argc, char **argv) {
    static const Test CHILDREN[] = {TEST(one_handle_after_another)};
    static const Test ON_A_CPU[] = {TEST(a_cpu_has_no_stream),
                                    TEST(a_cpu_works_on_the_callers_memory_and_has_finished_on_return),
                                    TEST(handles_share_their_builds)};
    static const Test ON_A_GPU[] = {TEST(null_is_the_default_stream),
                                    TEST(scratch_outlasts_a_change_of_stream),
                                    TEST(the_callers_allocator_gets_back_only_what_is_idle),
                                    TEST(calls_are_captured_and_replayed),
                                    TEST(a_graph_keeps_its_own_copy_of_host_arrays),
                                    TEST(foreign_and_short_memory_is_refused),
                                    TEST(a_handle_keeps_its_device),
                                    TEST(handles_share_their_builds),
                                    TEST(each_failure_of_the_stand_in_is_a_status)};
    if (argc > 2 && !strcmp(argv[1], "--child")) return run_tests(2, argv + 1, CHILDREN, COUNT(CHILDREN));
    const bool wants_stand_in = getenv("STAND_IN_ARCH");
    if (!wants_stand_in && !default_device().isGpu) return run_tests(argc, argv, ON_A_CPU, COUNT(ON_A_CPU));
    return run_tests(argc, argv, ON_A_GPU, COUNT(ON_A_GPU) - !wants_stand_in);
}
