# NVIDIA's kernels, built by its own compiler with no GPU. scripts/test installs the compiler.
add_library(mock_gpu MODULE nvidia/mock_gpu.c)
target_compile_definitions(mock_gpu PRIVATE _GNU_SOURCE)
set_target_properties(mock_gpu PROPERTIES C_STANDARD 23)
target_link_libraries(mock_gpu PRIVATE OpenCL::OpenCL Threads::Threads ${CMAKE_DL_LIBS})
foreach(script loops faults)
    add_suite_test(nvidia.${script} "${CMAKE_CURRENT_LIST_DIR}/${script}" "DRIVER=${MIOPEN_CARGO_OUTPUT}/MIOpenDriver"
        "MOCK_GPU=$<TARGET_FILE:mock_gpu>")
endforeach()
