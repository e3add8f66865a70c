cmake_minimum_required(VERSION 3.22)
# The version is that of the MIOpen interface, which is what find_package(miopen 2.1) asks about.
project(miopen VERSION 2.20.0 LANGUAGES C
    DESCRIPTION "A drop-in replacement for MIOpen's OpenCL build, for every OpenCL 1.2 device")
include(GNUInstallDirs)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug builds the Rust code without optimisation" FORCE)
endif()
option(MIOPEN_BUILD_TESTS "Build the C suite" OFF)
option(MIOPEN_BUILD_EXAMPLES "Build the examples" OFF)
set(MIOPEN_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo puts its output")
set(MIOPEN_CARGO_FLAGS "" CACHE STRING "Further arguments for cargo build, as a list")

find_package(OpenCL REQUIRED)
find_package(Threads REQUIRED)
include(cmake/Library.cmake)
include(cmake/Install.cmake)

set(CMAKE_C_STANDARD 11)
add_compile_options(-Wall -Wextra -Werror)
add_compile_definitions(CL_TARGET_OPENCL_VERSION=120)
if(MIOPEN_BUILD_TESTS)
    include(cmake/Testing.cmake)
    add_subdirectory(tests-c)
endif()
if(MIOPEN_BUILD_EXAMPLES)
    add_subdirectory(examples)
endif()
