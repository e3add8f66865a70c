#include "memory.h"

#include <sys/mman.h>
#include <unistd.h>

static void release(void *memory) { CHECK_OK(miopenExtFree(handle, memory)); }

Memory memory_make(size_t bytes) {
    Memory made = NULL;
    if (!CHECK_OK(miopenExtAllocate(handle, bytes, &made))) exit(1);
    if (made) at_test_end(release, made);
    return made;
}

#if MIOPEN_BACKEND_OPENCL
static void release_part(void *mem) { clReleaseMemObject(mem); }

Memory memory_part(Memory whole, size_t offset, size_t bytes) {
    const cl_buffer_region region = {offset, bytes};
    cl_int code;
    cl_mem part = clCreateSubBuffer(whole, CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &region, &code);
    REQUIRE_CL(code);
    at_test_end(release_part, part);
    return part;
}

size_t memory_alignment(void) {
    cl_uint bits;
    REQUIRE_CL(clGetDeviceInfo(device_info.device, CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof bits, &bits, NULL));
    return bits / 8;
}
#else
Memory memory_part(Memory whole, size_t offset, size_t bytes) { return (void)bytes, (char *)whole + offset; }
size_t memory_alignment(void) { return 64; }
#endif

Placement memory_placement(void) {
    const char *setting = MIOPEN_BACKEND_HIP ? getenv("TEST_POINTERS") : NULL;
    if (setting && !CHECK(!strcmp(setting, "shifted") || !strcmp(setting, "exact"), "TEST_POINTERS is %s", setting))
        exit(1);
    return !setting ? ALIGNED : !strcmp(setting, "shifted") ? SHIFTED : EXACT;
}

typedef struct {
    char *start;
    size_t bytes;
} Mapping;

static void unmap(void *mapping) { munmap(((Mapping *)mapping)->start, ((Mapping *)mapping)->bytes); }

// On a CPU it touches an unreadable page: at its end, and every third time at its start.
Memory memory_make_exact(size_t bytes) {
    static int made;
    if (device_info.isGpu || bytes == 0) return memory_make(bytes);
    const size_t page = (size_t)getpagesize(), inside = (bytes + page - 1) / page * page;
    Mapping *mapping = test_alloc(1, sizeof *mapping);
    mapping->bytes = inside + 2 * page;
    mapping->start = mmap(NULL, mapping->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping->start == MAP_FAILED || mprotect(mapping->start + page, inside, PROT_READ | PROT_WRITE)) abort();
    at_test_end(unmap, mapping);
    return mapping->start + page + (++made % 3 ? inside - bytes : 0);
}
