// Checks, and the main loop of a test program.
#pragma once

#include <math.h>
#include <miopen/miopen.h>
#include <miopen/miopen_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define EACH(type, item, array) for (const type *item = (array); item < (array) + COUNT(array); item++)

// Set by run_tests, on the default device.
extern miopenHandle_t handle;
extern miopenAcceleratorQueue_t queue;
extern miopenExtDeviceInfo_t device_info;
#if MIOPEN_BACKEND_OPENCL
extern cl_context context;
#define LOG_PREFIX "MIOpen(OpenCL): "
#define OPENCL_ONLY(...) __VA_ARGS__,
#else
#define LOG_PREFIX "MIOpen(HIP): "
#define OPENCL_ONLY(...)
#endif

// A cl_mem, or a device pointer.
typedef void *Memory;

extern const float ONE, ZERO;

typedef struct {
    const char *name;
    void (*run)(void);
} Test;
#define TEST(function) {#function, function}

// Runs the tests whose names contain argv[1], or all. It fails if there is no device.
int run_tests(int argc, char **argv, const Test *tests, size_t count);
#define TEST_MAIN(...)                                     \
    int main(int argc, char **argv) {                      \
        static const Test tests[] = {__VA_ARGS__};         \
        return run_tests(argc, argv, tests, COUNT(tests)); \
    }

// For use before run_tests. It leaves the library of this process alone, which reads its settings only once.
miopenExtDeviceInfo_t default_device(void);
// Returns whether that is NVIDIA's; if not, it asks for the emulated tensor cores.
bool use_tensor_cores(void);

// Names the case that later failures belong to.
__attribute__((format(printf, 1, 2))) void test_case(const char *format, ...);

// Each check records a failure, lets the test go on, and returns whether it held.
#define CHECK(condition, ...) check_that((condition), __FILE__, __LINE__, __VA_ARGS__)
#define CHECK_EQUAL(got, want) check_equal((long long)(got), (long long)(want), #got, __FILE__, __LINE__)
#define CHECK_STATUS(call, want) check_status((call), (want), NULL, #call, __FILE__, __LINE__)
#define CHECK_OK(call) CHECK_STATUS(call, miopenStatusSuccess)
// The call gives miopenStatusBadParm, and its message names this argument.
#define CHECK_REFUSED(call, argument) check_status((call), miopenStatusBadParm, argument, #call, __FILE__, __LINE__)
// For OpenCL calls that set a test up: a failure ends the program.
#define REQUIRE_CL(call) require_cl((call), #call, __FILE__, __LINE__)

__attribute__((format(printf, 4, 5))) bool check_that(bool holds, const char *file, int line, const char *format, ...);
bool check_equal(long long got, long long want, const char *text, const char *file, int line);
bool check_status(miopenStatus_t got, miopenStatus_t want, const char *argument, const char *text, const char *file,
                  int line);
void require_cl(int code, const char *text, const char *file, int line);

// Zeroed memory that is freed when the running test ends, like every Tensor and Buffer.
void *test_alloc(size_t count, size_t size);
void at_test_end(void (*release)(void *), void *object);
// For long loops: end_test_scope frees at once all that was made since test_scope.
const void *test_scope(void);
void end_test_scope(const void *scope);

// Seeded anew for each test.
void random_seed(uint64_t seed);
double random_uniform(double low, double high);
int random_int(int low, int high);  // both included

// For a program that watches or edits the sources that reach OpenCL. Call it before the library's first function.
void send_every_source_to_opencl(void);
