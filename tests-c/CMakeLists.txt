file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC support)
target_compile_definitions(test_support PUBLIC _GNU_SOURCE)
target_link_libraries(test_support PUBLIC MIOpen Threads::Threads m)

# Tests never touch the user's stored kernels and tuning results.
function(add_suite_test name program)
    add_test(NAME ${name} COMMAND ${program})
    set(environment MIOPEN_DISABLE_CACHE=1 MIOPEN_DEBUG_DISABLE_FIND_DB=1 ${ARGN})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
endfunction()

# Each test_*.c is a program. It runs on the default device's own kernels, and again on the portable GPU kernels.
file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS test_sources)
    get_filename_component(program "${source}" NAME_WE)
    string(REPLACE "test_" "" name "${program}")
    add_executable(${program} "${source}")
    target_link_libraries(${program} PRIVATE test_support)
    add_suite_test(${name} ${program})
    add_suite_test(${name}.gpu_class ${program} MIOPEN_DEVICE_CLASS=gpu)
endforeach()

add_suite_test(convolution.tensor_cores "test_convolution;16_bits" MIOPEN_DEVICE_CLASS=emulated_tensor_cores)

# The shared reduction must not lean on large work-groups. Other OpenCL implementations ignore PoCL's setting.
foreach(name batch_norm softmax reduce)
    add_suite_test(${name}.small_groups test_${name} MIOPEN_DEVICE_CLASS=gpu POCL_MAX_WORK_GROUP_SIZE=64)
endforeach()
