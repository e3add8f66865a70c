// Many threads, a fork, and a queue that runs out of order.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"
#include "shim.h"

enum { THREADS = 16 };

typedef struct {
    pthread_t id;
    miopenHandle_t shared;
    int number;
} Thread;

static pthread_barrier_t start;

// Sizes differ between threads, so one thread's kernel arguments in another's launch give a wrong result.
static void *work(void *argument) {
    const Thread *thread = argument;
    miopenHandle_t on = thread->shared;
    pthread_barrier_wait(&start);
    if (!on) CHECK_OK(miopenCreateWithStream(&on, queue));
#if MIOPEN_BACKEND_OPENCL
    cl_command_queue own_queue = thread->shared ? NULL : queue_make(context, 0);
    if (own_queue) CHECK_OK(miopenSetStream(on, own_queue)), queue_release(own_queue);
#else
    // The stream that each thread has for itself.
    if (!thread->shared && device_info.isGpu) CHECK_OK(miopenSetStream(on, (miopenAcceleratorQueue_t)2));
#endif
    Job *jobs[] = {job_relu(on, 100 * (1 + thread->number)), job_convolution(on, 32 * (1 + thread->number % 2)),
                   job_batch_norm(on)};
    for (int round = 0; round < 5; round++)
        for (size_t i = 0; i < COUNT(jobs); i++) CHECK_JOB(jobs[i]);
    for (size_t i = 0; i < COUNT(jobs); i++) job_free(jobs[i]);
    if (!thread->shared) CHECK_OK(miopenDestroy(on));
    return NULL;
}

static void run_threads(miopenHandle_t shared) {
    Thread threads[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        threads[i] = (Thread){.shared = shared, .number = i};
        if (!CHECK_EQUAL(pthread_create(&threads[i].id, NULL, work, &threads[i]), 0)) exit(1);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i].id, NULL);
    pthread_barrier_destroy(&start);
}

static void sixteen_threads_on_one_handle(void) { run_threads(handle); }
static void sixteen_threads_on_their_own_handles(void) { run_threads(NULL); }

#if MIOPEN_BACKEND_OPENCL
// The input arrives by a write that is held back, and the output is read with no event: only the library's own
// barriers put the three in order.
static void check_ordered(Job *job) {
    cl_command_queue on = queue_of(job->handle);
    cl_mem x = job->mems[1];
    size_t bytes;
    REQUIRE_CL(clGetMemObjectInfo(x, CL_MEM_SIZE, sizeof bytes, &bytes, NULL));
    void *input = test_alloc(bytes, 1);
    CHECK_JOB(job);
    REQUIRE_CL(clEnqueueReadBuffer(on, x, CL_TRUE, 0, bytes, input, 0, NULL, NULL));
    REQUIRE_CL(clEnqueueWriteBuffer(on, x, CL_TRUE, 0, bytes, test_alloc(bytes, 1), 0, NULL, NULL));
    cl_event gate = gate_make(context);
    REQUIRE_CL(clEnqueueWriteBuffer(on, x, CL_FALSE, 0, bytes, input, 1, &gate, NULL));
    CHECK_OK(job->run(job));
    REQUIRE_CL(clFlush(on));
    for (int pause = 0; pause < 10; pause++) pause_briefly();
    gate_open(gate);
    CHECK_OUTPUT(job);
    job_free(job);
}

static void out_of_order_queue(void) {
    cl_command_queue_properties offered;
    REQUIRE_CL(clGetDeviceInfo(device_of(queue), CL_DEVICE_QUEUE_PROPERTIES, sizeof offered, &offered, NULL));
    offered &= CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    if (!offered) puts("this device has only in-order queues");
    cl_command_queue unordered = queue_make(context, offered);
    miopenHandle_t own;
    CHECK_OK(miopenCreateWithStream(&own, unordered));
    check_ordered(job_relu(own, 100));
    check_ordered(job_batch_norm(own));
    check_ordered(job_convolution(own, 32));
    CHECK_ONCE(job_find(own, 32));
    CHECK_OK(miopenDestroy(own));
    queue_release(unordered);
}

static void *start_cold(void *shared_context) {
    cl_command_queue own_queue = queue_make(shared_context, 0);
    miopenHandle_t own;
    CHECK_OK(miopenCreateWithStream(&own, own_queue));
    pthread_barrier_wait(&start);
    CHECK_ONCE(job_relu(own, 100));
    CHECK_ONCE(job_batch_norm(own));
    CHECK_ONCE(job_convolution(own, 32));
    pthread_barrier_wait(&start);
    CHECK_OK(miopenDestroy(own));
    queue_release(own_queue);
    return NULL;
}

static void handles_on_one_context_share_their_builds(void) {
    enum { COLD_THREADS = 8 };
    miopenHandle_t owner;
    CHECK_OK(miopenCreate(&owner));
    const long before = shim.from_source;
    pthread_t threads[COLD_THREADS];
    pthread_barrier_init(&start, NULL, COLD_THREADS);
    for (int i = 0; i < COLD_THREADS; i++)
        if (!CHECK_EQUAL(pthread_create(&threads[i], NULL, start_cold, context_of(queue_of(owner))), 0)) exit(1);
    for (int i = 0; i < COLD_THREADS; i++) pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&start);
    CHECK_EQUAL(shim.from_source - before, 3);
    CHECK_OK(miopenDestroy(owner));
}
#endif

static void a_forked_child_is_refused(void) {
    Job *job = job_relu(handle, 100);
    CHECK_JOB(job);
    const pid_t child = fork();
    if (child == 0) {
        miopenHandle_t own;
        const bool is_refused = job->run(job) == miopenStatusNotInitialized && strstr(miopenExtGetLastError(), "fork");
        _exit(!is_refused || miopenCreate(&own) != miopenStatusNotInitialized || miopenDestroy(handle));
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK_EQUAL(status, 0);
    CHECK_ONCE(job);
}

TEST_MAIN(TEST(sixteen_threads_on_one_handle), TEST(sixteen_threads_on_their_own_handles),
          OPENCL_ONLY(TEST(out_of_order_queue),
                      TEST(handles_on_one_context_share_their_builds)) TEST(a_forked_child_is_refused))
