// Listing and choosing devices, and their facts.
#include <ctype.h>

#include "child.h"
#include "job.h"
#include "shim.h"

// PoCL then offers two devices; other implementations are not affected.
#define TWO_DEVICES "POCL_DEVICES=pthread pthread", "MIOPEN_DEVICE"

static int device_count(void) {
    int count = 0;
    CHECK_OK(miopenExtGetDeviceCount(&count));
    return count;
}

static miopenExtDeviceInfo_t info_of(int index) {
    miopenExtDeviceInfo_t info = {0};
    CHECK_OK(miopenExtGetDeviceInfo(index, &info, sizeof info));
    return info;
}

static int chosen(const char *selector) {
    int index = -1;
    CHECK_OK(miopenExtChooseDevice(selector, &index));
    return index;
}

// The low bytes of a zeroed number take a cl_uint too.
static size_t number(cl_device_id device, cl_device_info name) {
    cl_ulong value = 0;
    REQUIRE_CL(clGetDeviceInfo(device, name, sizeof value, &value, NULL));
    return value;
}

static void check_text(cl_device_id device, cl_device_info name, const char *got) {
    char reported[1024];
    REQUIRE_CL(clGetDeviceInfo(device, name, sizeof reported, reported, NULL));
    CHECK(*got && strstr(reported, got), "\"%s\", want \"%s\"", got, reported);
}

static void facts_are_those_of_opencl(void) {
    miopenExtDeviceInfo_t info;
    CHECK_OK(miopenExtGetHandleDeviceInfo(handle, &info, sizeof info));
    cl_device_id device = device_of(queue);
    CHECK(info.device == device && info_of(chosen(NULL)).device == device, "not the handle's device");
    char platform[1024];
    REQUIRE_CL(clGetPlatformInfo((cl_platform_id)number(device, CL_DEVICE_PLATFORM), CL_PLATFORM_NAME, sizeof platform,
                                 platform, NULL));
    CHECK(*info.platform && strstr(platform, info.platform), "the platform is \"%s\"", info.platform);
    check_text(device, CL_DEVICE_VENDOR, info.vendor);
    check_text(device, CL_DEVICE_VERSION, info.deviceVersion);
    check_text(device, CL_DRIVER_VERSION, info.driverVersion);
    check_text(device, CL_DEVICE_OPENCL_C_VERSION, info.languageVersion);
    CHECK_EQUAL(info.isGpu, (number(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0);
    CHECK_EQUAL(info.available, true);
    CHECK_EQUAL(info.clockMHz, number(device, CL_DEVICE_MAX_CLOCK_FREQUENCY));
    CHECK_EQUAL(info.computeUnits, number(device, CL_DEVICE_MAX_COMPUTE_UNITS));
    CHECK_EQUAL(info.globalMemoryBytes, number(device, CL_DEVICE_GLOBAL_MEM_SIZE));
    CHECK_EQUAL(info.maxAllocationBytes, number(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
    CHECK_EQUAL(info.cacheBytes, number(device, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE));
    CHECK_EQUAL(info.localMemoryBytes, number(device, CL_DEVICE_LOCAL_MEM_SIZE));
    CHECK_EQUAL(info.maxWorkGroupSize, number(device, CL_DEVICE_MAX_WORK_GROUP_SIZE));
    CHECK(info.simdWidth >= 1 && info.simdWidth <= 128, "the SIMD width is %zu", info.simdWidth);
}

static void names_are_canonical_and_safe_as_folders(void) {
    typedef struct {
        const char *reported, *name, *folder;
    } Row;
    const Row rows[] = {
        {"Ellesmere", "gfx803", "gfx803"},
        {"Vega10", "gfx900", "gfx900"},
        {"../Odd (R)", "../Odd (R)", "___Odd__R_"},
    };
    EACH(Row, row, rows) {
        shim.device_name = row->reported;
        const miopenExtDeviceInfo_t info = info_of(0);
        CHECK(!strcmp(info.name, row->name), "the name is %s", info.name);
        CHECK(!strcmp(info.storageName, test_format("%s_%zu", row->folder, info.computeUnits)), "%s", info.storageName);
    }
    shim.device_name = NULL;
}

static void bad_requests_are_refused(void) {
    miopenExtDeviceInfo_t info;
    miopenHandle_t own = NULL;
    int index = -1;
    CHECK_REFUSED(miopenExtGetDeviceCount(NULL), "count");
    CHECK_REFUSED(miopenExtGetDeviceInfo(-1, &info, sizeof info), "index");
    CHECK_REFUSED(miopenExtGetDeviceInfo(device_count(), &info, sizeof info), "index");
    CHECK_REFUSED(miopenExtGetDeviceInfo(0, NULL, sizeof info), "info");
    CHECK_REFUSED(miopenExtGetDeviceInfo(0, &info, 8), "infoSize");
    CHECK_REFUSED(miopenExtGetHandleDeviceInfo(NULL, &info, sizeof info), "handle");
    CHECK_REFUSED(miopenExtChooseDevice("0", NULL), "index");
    CHECK_REFUSED(miopenExtChooseDevice("99", &index), "selector");
    CHECK_REFUSED(miopenExtCreateOnDevice(&own, "abacus"), "selector");
    CHECK(strstr(miopenExtGetLastError(), info_of(0).name), "no list of devices: %s", miopenExtGetLastError());
    CHECK(!own && index == -1, "an output was written");
}

static void words_choose_in_any_case(void) {
    shim.device_name = "Analytical Engine";
    char *selector = test_format("engine %s ANALYTICAL", info_of(0).platform);
    for (char *letter = selector; *letter; letter++) *letter = (char)toupper(*letter);
    int alike = 0, index;
    for (int other = 0; other < device_count(); other++) alike += !strcmp(info_of(other).platform, info_of(0).platform);
    if (alike == 1) CHECK_EQUAL(chosen(selector), 0);
    else if (CHECK_REFUSED(miopenExtChooseDevice(selector, &index), "selector"))
        CHECK_COUNT(miopenExtGetLastError(), "Analytical Engine", device_count());
    shim.device_name = NULL;
}

static void every_device_can_be_chosen_and_moved_to(void) {
    bool has_gpu = false;
    for (int index = 0; index < device_count(); index++) {
        test_case("device %d", index);
        const miopenExtDeviceInfo_t want = info_of(index);
        has_gpu |= want.isGpu;
        miopenHandle_t there;
        miopenExtDeviceInfo_t got;
        if (!CHECK_OK(miopenExtCreateOnDevice(&there, test_format("%d", index)))) continue;
        CHECK_OK(miopenSetStream(handle, queue_of(there)));
        CHECK_OK(miopenDestroy(there));
        CHECK_OK(miopenExtGetHandleDeviceInfo(handle, &got, sizeof got));
        CHECK(got.device == want.device, "the handle is on %s", got.name);
        CHECK_ONCE(job_relu(handle, 100));
    }
    CHECK_EQUAL(info_of(chosen("")).isGpu, has_gpu);
    CHECK_EQUAL(info_of(chosen("spread")).isGpu, has_gpu);
    CHECK_EQUAL(chosen("0:0"), 0);
}

static void walk_devices(void) {
    REQUIRE_CL(clRetainCommandQueue(queue));
    REQUIRE_CL(clRetainContext(context));
    every_device_can_be_chosen_and_moved_to();
    words_choose_in_any_case();
    CHECK_OK(miopenSetStream(handle, queue));
    queue_release(queue);
}

static void print_choice(void) {
    for (int index = 0; index < device_count(); index++)
        if (info_of(index).device == device_of(queue)) printf("chose %d of %d\n", index, device_count());
}

static void several_devices(void) { CHECK_PASSED(RUN_CHILD("walk_devices", TWO_DEVICES)); }

static void setting_chooses_the_device(void) {
    const char *count = strstr(RUN_CHILD("print_choice", TWO_DEVICES)->out, " of ");
    const int last = count ? atoi(count + 4) - 1 : 0;
    const Child *child = RUN_CHILD("print_choice", TWO_DEVICES, test_format("MIOPEN_DEVICE=%d", last));
    CHECK_COUNT(child->out, test_format("chose %d of", last), 1);
    child = RUN_CHILD("print_choice", "MIOPEN_DEVICE=abacus");
    CHECK_EQUAL(child->exit_code, 1);
    CHECK_COUNT(child->err, "MIOPEN_DEVICE: \"abacus\" matches no device. The devices are: 0 = 0:0 ", 1);
}

static void no_device_is_a_status_with_advice(void) {
    const char *no_drivers = test_format("OCL_ICD_VENDORS=%s", test_folder());
    const Child *child = RUN_CHILD("print_choice", no_drivers, "OCL_ICD_FILENAMES");
    CHECK_COUNT(child->out, "gave miopenStatusNotInitialized", 1);
    CHECK_COUNT(child->err, "no OpenCL device is available; install", 1);
}

static const Test CHILDREN[] = {TEST(walk_devices), TEST(print_choice)};

TEST_MAIN_WITH_CHILDREN(CHILDREN, TEST(facts_are_those_of_opencl), TEST(names_are_canonical_and_safe_as_folders),
                        TEST(bad_requests_are_refused), TEST(words_choose_in_any_case), TEST(several_devices),
                        TEST(setting_chooses_the_device), TEST(no_device_is_a_status_with_advice))
