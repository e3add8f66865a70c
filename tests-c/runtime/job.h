// Small operations with known results, on any handle and from any thread. Tests of the runtime use them as their load.
#pragma once

#include "check.h"
#if MIOPEN_BACKEND_OPENCL
#include "queues.h"
#endif

enum { JOB_TENSORS = 5 };

typedef struct Job {
    miopenHandle_t handle;  // may be changed to another of the same context
    miopenStatus_t (*run)(const struct Job *);
    void (*destroy_operation)(void *);
    void *operation;
    miopenTensorDescriptor_t descs[JOB_TENSORS];
    Memory mems[JOB_TENSORS];  // the output, then the input, then others
    size_t count, workspace_bytes;
    double *want, tolerance;
    bool has_other_solvers;  // so it may succeed though one of them fails
    bool is_exhaustive;      // its Find
} Job;

miopenAcceleratorQueue_t queue_of(miopenHandle_t on);
// The caller frees it.
Memory memory_from(miopenHandle_t on, size_t bytes);

Job *job_relu(miopenHandle_t on, int count);
// Its one channel is long enough to be split, so it takes scratch memory.
Job *job_batch_norm(miopenHandle_t on);
Job *job_convolution(miopenHandle_t on, int width);
// The same problem, through Find and then the algorithm found.
Job *job_find(miopenHandle_t on, int width);
Job *job_lstm(miopenHandle_t on);
void job_free(Job *job);

// Waits for the output, compares it, and fills it with NaN for the next run.
#define CHECK_OUTPUT(job) check_output(job, __FILE__, __LINE__)
#define CHECK_JOB(job) check_job(job, __FILE__, __LINE__)
// Runs a new job once, and frees it.
#define CHECK_ONCE(job) check_once(job, __FILE__, __LINE__)
bool check_output(const Job *job, const char *file, int line);
void check_job(const Job *job, const char *file, int line);
void check_once(Job *job, const char *file, int line);
