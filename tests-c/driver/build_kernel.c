// Builds the OpenCL C file KERNEL_FILE with no options, and looks for the kernel KERNEL_NAME in it.
#include "check.h"

static void builds_by_itself(void) {
    FILE *file = fopen(getenv("KERNEL_FILE"), "r");
    char *source = NULL;
    size_t room = 0;
    if (!CHECK(file && getdelim(&source, &room, '\0', file) > 0, "cannot read %s", getenv("KERNEL_FILE"))) return;
    fclose(file);
    cl_int code;
    cl_program program = clCreateProgramWithSource(context, 1, (const char **)&source, NULL, &code);
    REQUIRE_CL(code);
    REQUIRE_CL(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, getenv("KERNEL_NAME"), &code);
    REQUIRE_CL(code);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    free(source);
}

TEST_MAIN(TEST(builds_by_itself))
