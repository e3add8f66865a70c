// miopenSetAllocator, seen through batch norm's scratch memory.
#include <pthread.h>

#include "job.h"
#include "shim.h"

typedef struct {
    miopenHandle_t handle;
    int made, freed;
    int calls_until_null;  // 1 fails the next
    cl_mem buffers[64];
} Pool;

static void *allocate(void *user, size_t bytes) {
    Pool *pool = user;
    if (--pool->calls_until_null == 0) return NULL;
    if (!CHECK(pool->made < (int)COUNT(pool->buffers), "too many allocations")) return NULL;
    cl_context owner = context_of(queue_of(pool->handle));  // a callback may call miopenGetStream
    return pool->buffers[pool->made++] = clCreateBuffer(owner, CL_MEM_READ_WRITE, bytes, NULL, NULL);
}

static void deallocate(void *user, void *memory) {
    Pool *pool = user;
    int index = 0;
    while (index < pool->made && pool->buffers[index] != memory) index++;
    if (!CHECK(index < pool->made, "the buffer is from another pool, or was returned twice")) return;
    pool->buffers[index] = NULL;
    pool->freed++;
    REQUIRE_CL(clReleaseMemObject(memory));
}

static Pool *use_pool(miopenHandle_t on) {
    Pool *pool = test_alloc(1, sizeof *pool);
    pool->handle = on;
    CHECK_OK(miopenSetAllocator(on, allocate, deallocate, pool));
    return pool;
}

static miopenHandle_t new_handle(void) {
    miopenHandle_t own = NULL;
    CHECK_OK(miopenCreateWithStream(&own, queue));
    return own;
}

static void scratch_comes_is_reused_and_goes(void) {
    const References before = references();
    Pool *pool = use_pool(new_handle());
    CHECK_EQUAL(pool->made, 0);
    Job *job = job_batch_norm(pool->handle);
    const long buffers_before = shim.buffers_made;
    for (int call = 0; call < 3; call++) CHECK_JOB(job);
    CHECK_EQUAL(pool->made, 1);
    CHECK_EQUAL(shim.buffers_made - buffers_before, pool->made);
    CHECK_EQUAL(pool->freed, 0);
    CHECK_OK(miopenDestroy(pool->handle));
    CHECK_EQUAL(pool->freed, 1);
    job_free(job);
    CHECK_REFERENCES(before);
}

static void queued_work_keeps_its_buffer_across_set_allocator(void) {
    Pool *first = use_pool(new_handle());
    Job *job = job_batch_norm(first->handle);
    CHECK_JOB(job);
    cl_event gate = gate_close(queue);
    CHECK_OK(job->run(job));
    Pool *second = use_pool(first->handle);
    CHECK_OK(job->run(job));
    CHECK_EQUAL(first->freed, 0);
    CHECK_EQUAL(second->made, 1);
    gate_open(gate);
    CHECK_OUTPUT(job);
    CHECK_JOB(job);
    CHECK_EQUAL(first->freed, 1);
    CHECK_OK(miopenDestroy(first->handle));
    CHECK_EQUAL(second->freed, 1);
    job_free(job);
}

static void queued_work_keeps_its_buffer_across_set_stream(void) {
    for (int other_context = 0; other_context < 2; other_context++) {
        test_case(other_context ? "another context" : "the same context");
        Pool *pool = use_pool(new_handle());
        Job *held = job_batch_norm(pool->handle);
        CHECK_JOB(held);
        cl_command_queue other = queue_make(other_context ? NULL : context, 0);
        cl_event gate = gate_close(queue);
        CHECK_OK(held->run(held));
        CHECK_OK(miopenSetStream(pool->handle, other));
        CHECK_ONCE(job_batch_norm(pool->handle));
        CHECK_EQUAL(pool->made, 2);  // the two queues run side by side, so they must not share one
        CHECK_EQUAL(pool->freed, 0);
        gate_open(gate);

        held->handle = handle;
        CHECK_OUTPUT(held);
        CHECK_ONCE(job_batch_norm(pool->handle));
        CHECK(pool->freed == 1 && !pool->buffers[0], "the first queue's buffer has not come back");
        CHECK_OK(miopenDestroy(pool->handle));
        CHECK_EQUAL(pool->freed, 2);
        job_free(held);
        queue_release(other);
    }
}

static void *destroy(void *own) {
    CHECK_OK(miopenDestroy(own));
    return NULL;
}

static void destroy_waits_for_the_work_that_uses_the_buffer(void) {
    Pool *pool = use_pool(new_handle());
    Job *job = job_batch_norm(pool->handle);
    CHECK_JOB(job);
    cl_event gate = gate_close(queue);
    CHECK_OK(job->run(job));
    pthread_t destroyer;
    CHECK_EQUAL(pthread_create(&destroyer, NULL, destroy, pool->handle), 0);
    for (int pause = 0; pause < 20; pause++) pause_briefly();
    CHECK_EQUAL(pool->freed, 0);
    gate_open(gate);
    pthread_join(destroyer, NULL);
    CHECK_EQUAL(pool->freed, 1);
    job->handle = handle;
    CHECK_OUTPUT(job);
    job_free(job);
}

// The Nth allocation fails, for every N, until the job gets all that it needs.
static void check_each_null(Job *job) {
    const References before = references();
    Pool *pool = use_pool(job->handle = new_handle());
    int n = 0;
    while (true) {
        test_case("allocation %d", pool->calls_until_null = ++n);
        const long launches = shim.launches;
        const miopenStatus_t status = job->run(job);
        if (!CHECK_STATUS(status, pool->calls_until_null > 0 ? miopenStatusSuccess : miopenStatusAllocFailed)) break;
        if (status == miopenStatusSuccess) break;
        CHECK(strstr(miopenExtGetLastError(), "allocator returned null"), "%s", miopenExtGetLastError());
        if (!job->is_exhaustive) CHECK_EQUAL(shim.launches, launches);
    }
    CHECK(n > 1, "nothing was allocated");
    CHECK_OUTPUT(job);
    CHECK_OK(miopenDestroy(pool->handle));
    CHECK_EQUAL(pool->freed, pool->made);
    CHECK_REFERENCES(before);
    job_free(job);
}

// Of the convolution's calls, a search allocates most.
static void null_from_the_allocator_is_a_status(void) {
    Job *search = job_find(handle, 32);
    search->is_exhaustive = true;
    check_each_null(search);
    check_each_null(job_batch_norm(handle));
    check_each_null(job_lstm(handle));
}

static int plain_calls;

static void *plain_allocate(void *user, size_t bytes) {
    plain_calls++;
    CHECK(user == context, "not the handle's cl_context");
    CHECK_REFUSED(miopenEnableProfiling(handle, false), "handle");  // not a deadlock
    return clCreateBuffer(user, CL_MEM_READ_WRITE, bytes, NULL, NULL);
}

static void plain_deallocate(void *user, void *memory) {
    plain_calls++;
    CHECK(user == context, "not the handle's cl_context");
    REQUIRE_CL(clReleaseMemObject(memory));
}

static void each_null_callback_means_the_opencl_call(void) {
    Job *job = job_batch_norm(handle);
    const long buffers = references().of[BUFFERS];
    CHECK_OK(miopenSetAllocator(handle, plain_allocate, NULL, NULL));
    CHECK_JOB(job);
    CHECK_EQUAL(plain_calls, 1);
    CHECK_OK(miopenSetAllocator(handle, NULL, plain_deallocate, NULL));
    CHECK_JOB(job);
    CHECK_EQUAL(plain_calls, 1);
    CHECK_OK(miopenSetAllocator(handle, NULL, NULL, NULL));
    CHECK_JOB(job);
    CHECK_EQUAL(plain_calls, 2);
    CHECK_EQUAL(references().of[BUFFERS], buffers + 1);
    CHECK_REFUSED(miopenSetAllocator(handle, NULL, plain_deallocate, job), "allocatorContext");
    CHECK_REFUSED(miopenSetAllocator(NULL, NULL, NULL, NULL), "handle");
    job_free(job);
}

static void *allocate_too_little(void *user, size_t bytes) { return (void)bytes, allocate(user, 4); }
static void *allocate_host_memory(void *user, size_t bytes) { return (void)bytes, user; }

static void a_wrong_buffer_from_the_allocator_is_a_status(void) {
    Pool *pool = use_pool(new_handle());
    Job *job = job_batch_norm(pool->handle);
    CHECK_OK(miopenSetAllocator(pool->handle, allocate_too_little, deallocate, pool));
    CHECK_STATUS(job->run(job), miopenStatusAllocFailed);
    CHECK(strstr(miopenExtGetLastError(), "a buffer of 4 bytes"), "%s", miopenExtGetLastError());
    CHECK_EQUAL(pool->freed, pool->made);
    CHECK_OK(miopenSetAllocator(pool->handle, allocate_host_memory, NULL, pool));
    CHECK_STATUS(job->run(job), miopenStatusAllocFailed);
    CHECK_OK(miopenDestroy(pool->handle));
    job_free(job);
}

TEST_MAIN(TEST(scratch_comes_is_reused_and_goes), TEST(queued_work_keeps_its_buffer_across_set_allocator),
          TEST(queued_work_keeps_its_buffer_across_set_stream), TEST(destroy_waits_for_the_work_that_uses_the_buffer),
          TEST(null_from_the_allocator_is_a_status), TEST(each_null_callback_means_the_opencl_call),
          TEST(a_wrong_buffer_from_the_allocator_is_a_status))
