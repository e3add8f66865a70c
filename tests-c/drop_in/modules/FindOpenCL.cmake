# A project's own module, of the kind that MIVisionX has: variables and no target, and REQUIRED fails on its first use.
if(OpenCL_FIND_REQUIRED AND NOT OpenCL_LIBRARIES)
    message(FATAL_ERROR "the project's module was asked for a required OpenCL")
endif()
find_path(OPENCL_INCLUDE_DIRS CL/cl.h)
find_library(OPENCL_LIBRARIES OpenCL)
set(OpenCL_INCLUDE_DIRS "${OPENCL_INCLUDE_DIRS}")
set(OpenCL_LIBRARIES "${OPENCL_LIBRARIES}" m)
set(OpenCL_FOUND TRUE)
