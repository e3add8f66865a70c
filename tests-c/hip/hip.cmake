# What only the HIP flavour has.
add_library(test_gpu OBJECT hip/gpu.c)
target_include_directories(test_gpu PUBLIC hip)
target_link_libraries(test_gpu PUBLIC test_support)
add_executable(test_streams hip/test_streams.c)
target_link_libraries(test_streams PRIVATE test_gpu test_jobs test_support)
target_link_libraries(host_time PRIVATE test_gpu)
add_suite_test(streams test_streams)

find_path(HIP_INCLUDE hip/hip_runtime_api.h HINTS "${PROJECT_SOURCE_DIR}/build/hip-headers/usr/include")
find_path(COMGR_INCLUDE amd_comgr.h PATH_SUFFIXES amd_comgr)
find_library(COMGR amd_comgr)
if(NOT HIP_INCLUDE OR NOT COMGR_INCLUDE OR NOT COMGR)
    message(FATAL_ERROR "The tests need HIP's headers and ROCm's compiler library, which scripts/test installs")
endif()
add_library(stand_in SHARED hip/stand_in.c)
set_target_properties(stand_in PROPERTIES
    OUTPUT_NAME amdhip64 SOVERSION 7 LIBRARY_OUTPUT_DIRECTORY stand_in C_STANDARD 23 SKIP_BUILD_RPATH ON)
target_include_directories(stand_in SYSTEM PRIVATE "${HIP_INCLUDE}" "${COMGR_INCLUDE}")
target_compile_definitions(stand_in PRIVATE _GNU_SOURCE __HIP_PLATFORM_AMD__)
target_link_libraries(stand_in PRIVATE "${COMGR}" Threads::Threads)

# Preloaded, it comes before any real GPU.
set(on_stand_in "LD_PRELOAD=$<TARGET_FILE:stand_in>" MIOPEN_DEVICE= STAND_IN_ARCH=gfx90a:sramecc+:xnack-)
add_suite_test(amd.streams test_streams ${on_stand_in})
add_suite_test(amd.kernels "${CMAKE_CURRENT_LIST_DIR}/amd;${CMAKE_CURRENT_SOURCE_DIR}/small_problems.txt" ${on_stand_in}
    "DRIVER=${MIOPEN_CARGO_OUTPUT}/MIOpenDriver")

# scripts/test installs PyTorch there.
set(pytest "${PROJECT_SOURCE_DIR}/build/pytorch/bin/python;-m;pytest;-q;-p;no:cacheprovider;${PROJECT_SOURCE_DIR}/bindings/python/tests")
set(package PYTHONDONTWRITEBYTECODE= "PYTHONPATH=${PROJECT_SOURCE_DIR}/bindings/python" "MIOPEN_LIBRARY=${MIOPEN_CARGO_OUTPUT}/libMIOpen.so")
add_suite_test(python "${pytest};-m;not long" ${package})
add_suite_test(python.long "${pytest};-m;long" ${package})
set_tests_properties(python PROPERTIES COST 1000)
set_tests_properties(python.long PROPERTIES TIMEOUT 3600)
