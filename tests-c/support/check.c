#include "check.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

miopenHandle_t handle;
miopenAcceleratorQueue_t queue;
miopenExtDeviceInfo_t device_info;
#if MIOPEN_BACKEND_OPENCL
cl_context context;
#endif
const float ONE = 1, ZERO = 0;

typedef struct Cleanup {
    void (*release)(void *);
    void *object;
    struct Cleanup *next;
} Cleanup;

static Cleanup *cleanups;
static atomic_int failures;
static atomic_long checks;
static char current_case[512];
static _Thread_local uint64_t random_state;

void test_case(const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(current_case, sizeof current_case, format, args);
    va_end(args);
}

bool check_that(bool holds, const char *file, int line, const char *format, ...) {
    checks++;
    if (holds) return true;
    failures++;
    printf("%s:%d: [%s] ", file, line, current_case);
    va_list args;
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
    return false;
}

bool check_equal(long long got, long long want, const char *text, const char *file, int line) {
    return check_that(got == want, file, line, "%s is %lld, want %lld", text, got, want);
}

bool check_status(miopenStatus_t got, miopenStatus_t want, const char *argument, const char *text, const char *file,
                  int line) {
    const char *message = got == miopenStatusSuccess ? "" : miopenExtGetLastError();
    if (!check_that(got == want, file, line, "%s gave %s, want %s. %s", text, miopenGetErrorString(got),
                    miopenGetErrorString(want), message))
        return false;
    if (!argument) return true;
    char named[128];
    snprintf(named, sizeof named, ": %s: ", argument);
    return check_that(strstr(message, named), file, line, "\"%s\" does not name %s", message, argument);
}

void require_cl(int code, const char *text, const char *file, int line) {
    if (!check_equal(code, 0, text, file, line)) exit(1);
}

void at_test_end(void (*release)(void *), void *object) {
    Cleanup *cleanup = malloc(sizeof *cleanup);
    if (!cleanup || !object) abort();
    *cleanup = (Cleanup){release, object, cleanups};
    cleanups = cleanup;
}

const void *test_scope(void) { return cleanups; }

void end_test_scope(const void *scope) {
    while (cleanups != scope) {
        Cleanup *done = cleanups;
        cleanups = done->next;
        done->release(done->object);
        free(done);
    }
}

void *test_alloc(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    at_test_end(free, memory);
    return memory;
}

// Scrambled as in SplitMix64, or neighbouring seeds would draw related numbers.
void random_seed(uint64_t seed) {
    seed = (seed ^ seed >> 30) * 0xbf58476d1ce4e5b9u;
    seed = (seed ^ seed >> 27) * 0x94d049bb133111ebu;
    random_state = seed ^ seed >> 31;
}

// A linear congruential generator's high bits: the same numbers on every C library.
double random_uniform(double low, double high) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return low + (high - low) * (double)(random_state >> 11) / 9007199254740992.0;
}

int random_int(int low, int high) { return (int)floor(random_uniform(low, high + 1.0)); }

static bool passes(const Test *test) {
    const int failures_before = failures;
    const long checks_before = checks;
    random_state = 1;
    test_case("%s", test->name);
    test->run();
    CHECK(checks > checks_before, "the test checked nothing");
    end_test_scope(NULL);
    return failures == failures_before;
}

miopenExtDeviceInfo_t default_device(void) {
    miopenExtDeviceInfo_t *info = mmap(NULL, sizeof *info, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int index, status = -1;
    const pid_t child = fork();
    if (child == 0) _exit(miopenExtChooseDevice(NULL, &index) || miopenExtGetDeviceInfo(index, info, sizeof *info));
    waitpid(child, &status, 0);
    if (!CHECK(status == 0, "there is no device")) exit(1);
    return *info;
}

bool use_tensor_cores(void) {
    if (strstr(default_device().platform, "NVIDIA")) return true;
    setenv("MIOPEN_DEVICE_CLASS", "emulated_tensor_cores", 1);
    return false;
}

// On NVIDIA, builds that may overlap reach the driver as PTX.
void send_every_source_to_opencl(void) {
    if (access("/dev/nvidiactl", F_OK) == 0) setenv("MIOPEN_COMPILE_PARALLEL_LEVEL", "1", 1);
}

int run_tests(int argc, char **argv, const Test *tests, size_t count) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (getenv("TEST_TENSOR_CORES")) use_tensor_cores();
    if (!CHECK_OK(miopenCreate(&handle)) || !CHECK_OK(miopenGetStream(handle, &queue))) return 1;
    if (!CHECK_OK(miopenExtGetHandleDeviceInfo(handle, &device_info, sizeof device_info))) return 1;
#if MIOPEN_BACKEND_OPENCL
    REQUIRE_CL(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL));
#endif
    printf("device: %s (%s)\n", device_info.name, device_info.platform);

    int passed = 0, failed = 0;
    for (const Test *test = tests; test < tests + count; test++) {
        if (argc > 1 && !strstr(test->name, argv[1])) continue;
        const bool good = passes(test);
        printf("%s %s\n", good ? "ok  " : "FAIL", test->name);
        good ? passed++ : failed++;
    }
    failed += !CHECK_OK(miopenExtFinish(handle));
    failed += !CHECK_OK(miopenDestroy(handle));
    printf("%d passed, %d failed\n", passed, failed);
    return failed || !passed;
}
