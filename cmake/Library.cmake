# Builds the Rust code with cargo, and links libMIOpen.so.1 from its static library: rustc's own link cannot give the
# symbols a version.
find_program(CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)
if(CMAKE_BUILD_TYPE STREQUAL "Debug" AND PROJECT_IS_TOP_LEVEL)
    set(cargo_profile dev)
    set(MIOPEN_CARGO_OUTPUT "${MIOPEN_CARGO_TARGET_DIR}/debug")
else()
    set(cargo_profile release)
    set(MIOPEN_CARGO_OUTPUT "${MIOPEN_CARGO_TARGET_DIR}/release")
endif()
set(archive "${MIOPEN_CARGO_OUTPUT}/libMIOpen.a")
set(version_script "${PROJECT_BINARY_DIR}/exports.map")
configure_file("${CMAKE_CURRENT_LIST_DIR}/exports.map.in" "${version_script}" @ONLY)

# The source tree's config.h is the OpenCL flavour's.
set(config_header "${PROJECT_SOURCE_DIR}/include/miopen/config.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${config_header}")
file(READ "${config_header}" config)
set(cargo_features "")
if(MIOPEN_FLAVOUR STREQUAL HIP)
    set(cargo_features --features miopen-core/hip)
    string(REGEX REPLACE "(BACKEND_OPENCL|USE_MIOPENGEMM) 1" "\\1 0" config "${config}")
    string(REPLACE "BACKEND_HIP 0" "BACKEND_HIP 1" config "${config}")
endif()
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/include/miopen/config.h" CONTENT "${config}" @ONLY)

add_custom_target(miopen_cargo ALL
    COMMAND "${CARGO}" build --locked --profile ${cargo_profile} --target-dir "${MIOPEN_CARGO_TARGET_DIR}"
        ${cargo_features} ${MIOPEN_CARGO_FLAGS}
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    BYPRODUCTS "${archive}"
    USES_TERMINAL)

file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/no_code.c" CONTENT "typedef int cmake_needs_a_source_file;\n")
add_library(MIOpen SHARED "${PROJECT_BINARY_DIR}/no_code.c")
add_dependencies(MIOpen miopen_cargo)
set_target_properties(MIOpen PROPERTIES
    SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
    LINK_DEPENDS "${version_script}")
target_link_options(MIOpen PRIVATE
    "LINKER:--version-script=${version_script}" LINKER:--gc-sections LINKER:--strip-debug LINKER:--no-undefined
    LINKER:-z,nodelete)
target_link_libraries(MIOpen
    PRIVATE -Wl,--whole-archive "${archive}" -Wl,--no-whole-archive Threads::Threads ${CMAKE_DL_LIBS} m)
target_include_directories(MIOpen INTERFACE "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>"
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")

if(MIOPEN_FLAVOUR STREQUAL OpenCL)
    target_link_libraries(MIOpen PUBLIC OpenCL::OpenCL)
    add_library(miopengemm INTERFACE)
    target_link_libraries(miopengemm INTERFACE MIOpen Threads::Threads)
endif()
