# MIOpenDriver, and the diagnostics that are easiest to see through it.
add_library(damage_reads MODULE driver/damage_reads.c)
target_compile_definitions(damage_reads PRIVATE _GNU_SOURCE)
target_link_libraries(damage_reads PRIVATE OpenCL::OpenCL ${CMAKE_DL_LIBS})
add_library(small_device MODULE driver/small_device.c)
target_compile_definitions(small_device PRIVATE _GNU_SOURCE)
target_link_libraries(small_device PRIVATE OpenCL::OpenCL ${CMAKE_DL_LIBS})
add_executable(build_kernel driver/build_kernel.c)
target_link_libraries(build_kernel PRIVATE test_support)

set(driver_tools "DRIVER=${MIOPEN_CARGO_OUTPUT}/MIOpenDriver" "DAMAGE_READS=$<TARGET_FILE:damage_reads>"
    "SMALL_DEVICE=$<TARGET_FILE:small_device>" "BUILD_KERNEL=$<TARGET_FILE:build_kernel>")
foreach(script commands lines refusals tools diagnostics settings limits)
    add_suite_test(driver.${script} "${CMAKE_CURRENT_LIST_DIR}/${script}" ${driver_tools})
endforeach()
if(MIOPEN_BUILD_EXAMPLES)
    add_suite_test(driver.replay "${CMAKE_CURRENT_LIST_DIR}/replay;$<TARGET_FILE:fashion_mnist>" ${driver_tools})
endif()
