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
set(version_script "${CMAKE_CURRENT_LIST_DIR}/exports.map")

add_custom_target(miopen_cargo ALL
    COMMAND "${CARGO}" build --locked --profile ${cargo_profile} --target-dir "${MIOPEN_CARGO_TARGET_DIR}"
        ${MIOPEN_CARGO_FLAGS}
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
    PRIVATE -Wl,--whole-archive "${archive}" -Wl,--no-whole-archive Threads::Threads ${CMAKE_DL_LIBS} m
    PUBLIC OpenCL::OpenCL)
target_include_directories(MIOpen INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")

add_library(miopengemm INTERFACE)
target_link_libraries(miopengemm INTERFACE MIOpen Threads::Threads)
