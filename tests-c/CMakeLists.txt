file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC support)
target_compile_definitions(test_support PUBLIC _GNU_SOURCE)
target_link_libraries(test_support PUBLIC MIOpen Threads::Threads m ${CMAKE_DL_LIBS})

add_library(test_jobs OBJECT runtime/job.c)
target_include_directories(test_jobs PUBLIC runtime)
target_link_libraries(test_jobs PUBLIC test_support)

# Tests of the runtime. In the OpenCL flavour they put a shim between the library and OpenCL.
set(opencl_tests allocator bad_arguments builds cache devices faults handle)
set(runtime_tests ${opencl_tests} concurrency log_levels long_runs)
set(shimmed_tests ${runtime_tests} fusion rnn) # these two count their launches
if(MIOPEN_FLAVOUR STREQUAL OpenCL)
    add_library(test_runtime OBJECT runtime/queues.c runtime/shim.c)
    target_link_libraries(test_runtime PUBLIC test_jobs)
endif()

# Tests that would learn nothing from a second class of kernels.
set(single_class_tests ${runtime_tests} convolution_api find find_layers find_solutions overlap released_data split_tf32 tf32)
# Tests that are too heavy for ctest. scripts/prove runs them.
set(unregistered_tests huge_tensors)

# Each test_*.c is a program. It runs on the default device's own kernels, and again on the portable GPU kernels.
file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS test_sources)
    get_filename_component(program "${source}" NAME_WE)
    string(REGEX REPLACE "^test_" "" name "${program}")
    if(MIOPEN_FLAVOUR STREQUAL HIP AND name IN_LIST opencl_tests)
        continue()
    endif()
    add_executable(${program} "${source}")
    target_link_libraries(${program} PRIVATE test_jobs test_support)
    if(MIOPEN_FLAVOUR STREQUAL OpenCL AND name IN_LIST shimmed_tests)
        target_link_libraries(${program} PRIVATE test_runtime)
    endif()
    if(name IN_LIST unregistered_tests)
        continue()
    endif()
    add_suite_test(${name} ${program})
    if(NOT name IN_LIST single_class_tests)
        add_suite_test(${name}.gpu_class ${program} MIOPEN_DEVICE_CLASS=gpu)
    endif()
    if(MIOPEN_FLAVOUR STREQUAL HIP AND NOT name IN_LIST single_class_tests)
        add_suite_test(${name}.shifted ${program} TEST_POINTERS=shifted)
        add_suite_test(${name}.shifted.gpu_class ${program} TEST_POINTERS=shifted MIOPEN_DEVICE_CLASS=gpu)
        add_suite_test(${name}.exact ${program} TEST_POINTERS=exact)
    endif()
endforeach()

# The tensor-core solvers alone, with plain OpenCL C standing in for their instructions.
add_suite_test(convolution.tensor_cores "test_convolution;16_bits"
    MIOPEN_DEVICE_CLASS=emulated_tensor_cores MIOPEN_DEBUG_FIND_ONLY_SOLVER=ConvImplicitGemmTensorCore)
# These need more local memory than a GPU gives the emulation, so NVIDIA's run the real instructions.
add_suite_test(convolution.tma "test_convolution;16_bits" TEST_TENSOR_CORES=1 MIOPEN_DEBUG_FIND_ONLY_SOLVER=ConvImplicitGemmHopper)
add_suite_test(convolution.merged "test_convolution;inf_and_nan_in_16_bits" TEST_TENSOR_CORES=1
    MIOPEN_DEBUG_FIND_ONLY_SOLVER=ConvImplicitGemmTensorCore:merged4-64x64x64-t128-s4-k1)
add_suite_test(convolution_numbers.tma "test_convolution_numbers;halves" TEST_TENSOR_CORES=1)
add_suite_test(convolution.int8 "test_convolution_api;int8_in_every"
    MIOPEN_DEVICE_CLASS=emulated_tensor_cores)
add_suite_test(convolution.split_tf32 "test_convolution;in_float"
    MIOPEN_DEVICE_CLASS=emulated_tensor_cores MIOPEN_DEBUG_FIND_ONLY_SOLVER=ConvImplicitGemmSplitTf32)
foreach(program "attention;in_16_bits" "faults" "fusion;convolution_" "gemm;shapes_and_types" "rnn;all_passes")
    list(GET program 0 name)
    if(TARGET test_${name})
        add_suite_test(${name}.tensor_cores "test_${program}" MIOPEN_DEVICE_CLASS=emulated_tensor_cores)
    endif()
endforeach()

# The same for each layout of fragments.
foreach(layout turing cdna rdna3 rdna4)
    add_suite_test(convolution.${layout} "test_convolution;16_bits"
        MIOPEN_DEVICE_CLASS=emulated_${layout} MIOPEN_DEBUG_FIND_ONLY_SOLVER=ConvImplicitGemmDoubleBuffered)
    foreach(program "attention;in_16_bits" "fusion;convolution_" "gemm;shapes_and_types" "rnn;all_passes")
        list(GET program 0 name)
        add_suite_test(${name}.${layout} "test_${program}" MIOPEN_DEVICE_CLASS=emulated_${layout})
    endforeach()
endforeach()

# CI's share of the longest programs.
add_suite_test(convolution.float "test_convolution;rows_in_float")
add_suite_test(fusion.convolution "test_fusion;convolution_")
add_suite_test(attention.float "test_attention;in_float")
add_suite_test(attention.simt "test_attention;in_float" MIOPEN_DEVICE_CLASS=gpu)

# The shared reduction must not lean on large work-groups. Other OpenCL implementations ignore PoCL's setting.
foreach(name batch_norm ctc reduce softmax)
    add_suite_test(${name}.small_groups test_${name} MIOPEN_DEVICE_CLASS=gpu POCL_MAX_WORK_GROUP_SIZE=64)
endforeach()

# Benchmarks, and so not registered.
add_executable(host_time ../benches/host_time.c)
target_link_libraries(host_time PRIVATE test_support)

foreach(check abi consumers preload)
    add_suite_test(drop_in.${check}
        "${CMAKE_CURRENT_SOURCE_DIR}/drop_in/run;${check};${PROJECT_BINARY_DIR};${MIOPEN_CARGO_OUTPUT}/libMIOpen.so"
        FLAVOUR=${MIOPEN_FLAVOUR})
    set_tests_properties(drop_in.${check} PROPERTIES RESOURCE_LOCK install_manifest)
endforeach()

include(driver/driver.cmake)
if(MIOPEN_FLAVOUR STREQUAL HIP)
    include(hip/hip.cmake)
    return()
endif()
include(nvidia/nvidia.cmake)
add_executable(growth ../benches/growth.c)
target_link_libraries(growth PRIVATE test_runtime test_jobs test_support)

find_package(Python3 3.9 REQUIRED)
add_custom_command(OUTPUT exports.h
    COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/drop_in/abi.py" exports exports.h
    DEPENDS drop_in/abi.py ../tests/data/miopen-abi.json ../tests/data/miopen-3.5-abi.json)
target_sources(test_bad_arguments PRIVATE exports.h)
target_include_directories(test_bad_arguments PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
